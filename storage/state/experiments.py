"""The experiments that the store knows, and which of them have work to do."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import (
    Connection,
    Row,
    insert,
    rows,
    run,
    scalar,
    transaction,
    update,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state import looks

Overrides = dict[str, Any]

_LAST_ROWS_DUE = timedelta(days=3)


@dataclass(frozen=True)
class Target:
    """What an experiment's looks should be made from."""

    definition: Definition
    sources: Mapping[str, Row]
    circumstances: Mapping[str, Any]
    """What bears on the open look beside the rows. `files` has a list of fact, source, number of
    files and first problem; `overdue` says that by now all rows up to `end` should be here."""

    @property
    def batches(self) -> dict[str, int]:
        return {name: self.sources[name]["batch"] for name in self.definition.sources}

    @property
    def stamp(self) -> str:
        parts = [self.definition.fingerprint, self.batches, self.circumstances]
        return json.dumps(parts, sort_keys=True)

    @property
    def summary(self) -> Row:
        """Its columns of `summaries`."""
        definition, design = self.definition, self.definition.design
        return {
            "counted_as": definition.counting_fingerprint,
            "fingerprint": definition.fingerprint,
            "definition": definition.text,
            "batches": json.dumps(self.batches),
            "circumstances": json.dumps(self.circumstances),
            "control": design.arms[0],
            "arms": list(design.arms),
            "primary_metric": design.primary,
        }

    def can_continue_from(self, summary: Row) -> bool:
        """Whether it counts alike, and the store can still tell the rows that `summary` saw."""
        return summary["counted_as"] == self.definition.counting_fingerprint and all(
            self.sources[name]["oldest"] <= batch <= self.sources[name]["batch"]
            for name, batch in json.loads(summary["batches"]).items()
        )


def targets(con: Connection, definitions: Iterable[Definition]) -> list[Target]:
    sources = {row["source"]: row for row in rows(con, "from store.sources")}
    now = scalar(con, "select arg_max(started_at, run) from store.runs")
    troubles = run(
        con,
        """
        select if(status = 'refused', 'refused_file', 'stray_file'), source, count(*),
            -- An alert is never rewritten, so it must name no unit that may have to be erased.
            regexp_replace(arg_min(problem, path), 'unit ".*?"', 'a unit')
        from store.files where status in ('refused', 'loaded') and problem is not null group by all
        union all
        select 'no_file', source, 1, null from store.sources
        anti join (from store.files where status in ('refused', 'loaded')) using (source)
        order by all
        """,
    )
    return [
        Target(
            definition,
            sources,
            {
                "files": [list(row) for row in troubles if row[1] in definition.sources],
                "overdue": _is_overdue(definition, now),
            },
        )
        for definition in definitions
    ]


def _is_overdue(definition: Definition, now: datetime) -> bool:
    _, end = definition.span
    return end is not None and now - end > definition.experiment.wait_of() + _LAST_ROWS_DUE


def entries(con: Connection) -> dict[str, Row]:
    return {row["experiment"]: row for row in rows(con, "from store.experiments order by 1")}


def entry_of(con: Connection, name: str) -> Row:
    known = {key: entry for key, entry in entries(con).items() if entry["listed"]}
    if name not in known:
        raise UsageError(f'no run has seen an experiment "{name}". {nearest(name, known)}')
    return known[name]


def targets_of(con: Connection, names: Iterable[str]) -> list[Target]:
    known = entries(con)
    return targets(con, [Definition.from_text(name, known[name]["definition"]) for name in names])


def target_as_stored(con: Connection, name: str) -> Target | None:
    """What the experiment's looks were made from; None if those rows are gone."""
    for summary in rows(con, "from store.summaries where experiment = ?", [name]):
        [now] = targets(con, [Definition.from_text(name, summary["definition"])])
        if now.can_continue_from(summary):
            then = {key: {"batch": at} for key, at in json.loads(summary["batches"]).items()}
            return Target(now.definition, then, json.loads(summary["circumstances"]))
    return None


def what_ifs(con: Connection) -> dict[str, Overrides]:
    found = run(
        con, "select experiment, overrides from store.experiments where what_if_of is not null"
    )
    return {name: json.loads(overrides) for name, overrides in found}


def register(
    con: Connection,
    definitions: Iterable[Definition],
    overrides: Mapping[str, Overrides],
    in_project: Iterable[str],
    now: datetime,
) -> None:
    """Records what each step is to compute. Writes nothing where nothing has changed."""
    known, listed = entries(con), set(in_project)
    new = []
    with transaction(con):
        for definition in definitions:
            name = definition.name
            wanted = {
                "definition": definition.text,
                "what_if_of": original_of(name) if name in overrides else None,
                "overrides": json.dumps(overrides[name], default=str)
                if name in overrides
                else None,
            }
            if name in known:
                amend(con, known[name], **wanted)
            else:
                fresh = {"experiment": name, "listed": True, "rows_seen": 0, "last_rows_at": now}
                new.append(fresh | wanted)
        insert(con, "store.experiments", new)
        for name, entry in known.items():
            # A concluded experiment stays in the results when the project file is tidied.
            amend(con, entry, listed=original_of(name) in listed or bool(entry["concluded_at"]))


def amend(con: Connection, entry: Row, **values: object) -> None:
    changed = {key: value for key, value in values.items() if entry[key] != value}
    if changed:
        columns = ", ".join(f"{key} = ${key}" for key in changed)
        where = {"name": entry["experiment"]}
        run(
            con, f"update store.experiments set {columns} where experiment = $name", changed | where
        )


def save_progress(con: Connection, entries: Iterable[Row]) -> None:
    """What an update changes of them."""
    keys = "experiment stamp updated_run problem rows_seen open_look last_rows_at".split()  # noqa: SIM905
    update(con, "store.experiments", "experiment", [{k: each[k] for k in keys} for each in entries])


def mark_out_of_date(con: Connection, problem: str) -> None:
    """All that a run would update. Each stays so until its next update."""
    known = entries(con)
    for name, entry in known.items():
        if not known.get(original_of(name), entry)["concluded_at"]:
            amend(con, entry, problem=problem)


def pending(con: Connection, definitions: Iterable[Definition]) -> list[str]:
    """Those whose recorded looks are not what their settings and sources now give."""
    known = entries(con)
    return [
        name
        for target in targets(con, definitions)
        for name in [target.definition.name]
        if known[name]["stamp"] != target.stamp or known[name]["problem"]
    ]


def discard_results(con: Connection, names: Collection[str]) -> None:
    looks.delete_from(con, "store", dict.fromkeys(names, 1), looks.TABLES)
    fresh = [{"experiment": name, "stamp": None, "updated_run": None} for name in names]
    update(con, "store.experiments", "experiment", fresh)


def forget(con: Connection, what_if: str) -> None:
    with transaction(con):
        discard_results(con, [what_if])
        run(con, "delete from store.experiments where experiment = ?", [what_if])


def original_of(name: str) -> str:
    """The experiment that a what-if varies; any other is its own original."""
    return name.partition("@")[0]
