"""One unit's stored rows, and what an experiment made of each, by the code that counts them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.errors import UsageError
from liftwatch.storage import layout
from liftwatch.storage.counting.by_unit.links import owners_of
from liftwatch.storage.counting.by_unit.outcomes import Outcomes, attribute
from liftwatch.storage.counting.by_unit.reasons import NAMES, Reason
from liftwatch.storage.counting.by_unit.steps import steps_of
from liftwatch.storage.counting.by_unit.units import Exposures, enrol
from liftwatch.storage.counting.carried import unpacked
from liftwatch.storage.counting.clock import as_time
from liftwatch.storage.counting.reading import subsets
from liftwatch.storage.counting.reading.events import Events, read
from liftwatch.storage.counting.reading.rows import Rows, as_alias
from liftwatch.storage.counting.reading.workspace import Workspace, workspace
from liftwatch.storage.database import Connection, Row, literal, rows, run, scalar
from liftwatch.storage.events import erased
from liftwatch.storage.events.columns import id_key, loose_id, text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import spelling
from liftwatch.storage.formats.scanning import trimmed
from liftwatch.storage.results.views import FATES
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.sources.records import among
from liftwatch.storage.state import experiments, looks
from liftwatch.storage.state.source_rows import stored_rows

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Explanation:
    experiment: str
    unit: str
    arm: str | None
    """None if it has not enrolled."""
    enrolled_at: datetime | None
    aliases: list[str]
    values: dict[str, float | None]
    """By metric, what it counts for at the open look. None while its window is open."""
    rows: list[Row]
    """Each has `source`, `path`, `line`, `time`, `columns`, and `reasons` by metric, where the
    key "exposure" stands for the experiment itself."""
    more_rows: int
    notes: list[str]


def explain(con: Connection, folder: Path, name: str, given: str) -> Explanation:
    experiments.entry_of(con, name)
    target = experiments.target_as_stored(con, name) or experiments.targets_of(con, [name])[0]
    definition = target.definition
    if not definition.exposures.unit:
        source = definition.experiment.source
        raise UsageError(f'the source "{source}" has no `unit` column, so its units have no ids.')
    spelling.define_readers(con)
    if not (id := scalar(con, f"select read_id({trimmed('id')}) from (select ? as id)", [given])):
        raise UsageError(f'"{given}" stands for no id, so its rows belong to no unit.')
    with workspace(con, layout.scratch_folder(folder)) as space:
        key = id_key(literal(id))
        keys = [f"select {key} as key", f"select {as_alias(key)} as key"]
        sources = subsets.narrowed(space, stored_rows(space, target), keys)
        [events] = read(space, [(definition, sources)], extra=["row"])
        return _explain(space, definition, events, id)


def _explain(
    space: Workspace, definition: Definition, events: Mapping[str, Events], id: str
) -> Explanation:
    units, exposures = enrol(definition, seen := events[definition.experiment.source])
    names, notes = np.array([*seen.names.to_pylist(), None], object), list[str]()
    enrolled = {name: unit for unit, name in enumerate(names[units.names.index])}
    links = {
        (unit, alias)
        for own in events.values()
        if own.aliases
        for unit, alias in zip(names[own.ids.number], names[own.aliases.number], strict=True)
        if unit and alias
    }
    owners = sorted(
        (u for u, alias in links if alias == id and u in enrolled),
        key=lambda u: units.place[enrolled[u]],
    )
    if id not in enrolled and owners:
        later = (
            f" So it is of {wording.listed(owners[1:20])}, enrolled later." if owners[1:] else ""
        )
        notes.append(f"{id} is an alias of {owners[0]}.{later}")
        id = owners[0]
    unit, aliases = enrolled.get(id), sorted(alias for of, alias in links if of == id)

    outcomes, found = attribute(definition, events, units), list[Row]()
    for name, own in events.items():
        is_own = names[own.ids.number] == id
        if through := own.rows.source.through:
            # A plain number under another column's name is not this unit's own id.
            owned, of_unit = owners_of(definition, units, events, own).find(own.ids.number)
            is_own &= unit is None
            is_own[owned[of_unit == unit]] = True
            is_own |= np.isin(names[own.ids.number], aliases)
            for other in np.unique(of_unit[is_own[owned] & (of_unit != unit)]):
                rival = names[units.names.index[other]]
                notes.append(f'"{through}" links an alias to {rival} too, whose rows they are.')
        reasons = {
            metric: _outcome_reasons(outcomes[metric], unit)
            for metric in definition.experiment.metrics_of(name)
        }
        if name == definition.experiment.source:
            reasons = {"exposure": _exposure_reasons(own, exposures)} | reasons
        judged = {
            int(own.columns["row"][at]): {key: each[at] for key, each in reasons.items()}
            for at in np.flatnonzero(is_own)
        }
        ids = [id] + aliases * bool(through)
        found += _stored(space.con, definition, own.rows, judged, ids, list(reasons))
    found.sort(key=lambda row: (row["time"] or datetime.min, row["source"], row["line"] or 0))
    was_erased = f"select count(*) from erased where hash = {erased.hash_of(space.con, '?')}"
    if not found and scalar(space.con, was_erased, [id]):
        notes.append(f"{id} has been erased.")
    notes += _hints(space.con, definition, events, id, aliases)

    arm = enrolled_at = None
    if unit is not None:
        arm = definition.experiment.arms[units.cell[unit] % definition.shape[1]]
        enrolled_at = as_time(int(units.place[unit])) if definition.exposures.time else None
    values = {} if unit is None else dict(_values(space.con, definition, events, unit))
    shown, more = found[:MOST_ROWS], max(len(found) - MOST_ROWS, 0)
    notes = list(dict.fromkeys(notes))
    return Explanation(definition.name, id, arm, enrolled_at, aliases, values, shown, more, notes)


def _exposure_reasons(events: Events, exposures: Exposures) -> Any:
    codes = np.full(len(events), Reason.UNRELATED)
    codes[exposures.rows] = exposures.reason
    return np.array(NAMES, object)[codes]


def _outcome_reasons(outcomes: Outcomes, unit: int | None) -> Any:
    codes, (rows, reason, _) = np.full(len(outcomes.events), Reason.UNRELATED), outcomes.candidates
    codes[rows] = np.where(reason > 0, reason, Reason.ORPHAN)
    codes[outcomes.owned.rows] = outcomes.reason
    names = np.array(NAMES, object)[codes]
    names[outcomes.owned.rows[outcomes.owned.unit != unit]] = "other_unit"
    return names


def _stored(
    con: Connection,
    definition: Definition,
    source: Rows,
    judged: Mapping[int, dict[str, str]],
    ids: list[str],
    readers: list[str],
) -> Iterator[Row]:
    """The `judged` rows, and those under these `ids` that were set aside."""
    rules = Rules(source.name, source.source, [definition.experiment], datetime.min)
    texts = [column for column in rules.named if column != rules.required.get("time")]
    unit = text_column(rules.required["unit"])
    query = f"""
        with own as (
            select row, file, part, time, added is null as is_set_aside,
                {{{", ".join(f"{literal(c)}: {text_column(c)}" for c in texts)}}} as columns
            from {source.table}
            where {among("row", judged)} or (added is null and removed is null and {unit} in $ids)
        ),
        placed as (
            select *, row - first as position from own join (
                select part, min(rowid) as first from {rules.table}
                where part in (select part from own) group by part
            ) using (part)
        ),
        lined as (
            select placed.*, anchors.line + placed.position - anchors.position as line
            from placed asof left join anchors using (part, position)
        )
        select row, path, line, time, lined.columns, is_set_aside
        from lined join files on file = id
    """
    for row in rows(con, query, {"ids": ids}):
        reason = "future" if row["time"] and row["time"] > datetime.now() else "unreadable"
        at, is_set_aside = row.pop("row"), row.pop("is_set_aside")
        reasons = dict.fromkeys(readers, reason) if is_set_aside else judged[at]
        yield {"source": source.name, **row, "reasons": reasons}


def _values(
    con: Connection, definition: Definition, events: Mapping[str, Events], unit: int
) -> Iterator[tuple[str, float | None]]:
    """Of the metrics that give each unit one value."""
    steps = steps_of(definition, events, tally=False)
    earlier = looks.read_earlier(con, [definition.name]).get(definition.name)
    carried = unpacked(earlier.carried) if earlier and earlier.carried else None
    query = "select metric, min(cap) from arms where experiment = ? and not closed group by metric"
    caps = dict(run(con, query, [definition.name]))
    for name, (value, *others) in definition.values.items():
        closes = int(steps.units.place[unit]) + definition.waits[name]
        if others:
            continue
        if carried and closes > carried.clock.closes_until(definition, name):
            yield name, None
            continue
        gains = steps.gains[name]
        _, [sums] = gains.take(np.flatnonzero(gains.unit == unit)).totals()
        yield name, float(np.nanmin([sums.sum(), value.fixed_cap, caps.get(name) or np.nan]))


def _hints(
    con: Connection,
    definition: Definition,
    events: Mapping[str, Events],
    id: str,
    aliases: list[str],
) -> Iterator[str]:
    for name, own in events.items():
        unit, ids = text_column(own.rows.source.unit or ""), [id, *aliases]
        alike = f"""
            select distinct {unit} from {own.rows.table}
            where {own.rows.present} and {unit} not in $ids
                and {loose_id(unit)} in (select {loose_id("id")} from unnest($ids) as given(id))
            order by 1 limit 3
        """
        for (other,) in run(con, alike, {"ids": ids}):
            yield f'Source "{name}" has the id {other}, which looks alike but is another.'


def in_words(reason: str) -> str:
    return FATES.get(reason, "belong to the unit that enrolled first of those with that alias")
