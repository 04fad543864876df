"""Turns the guessed roles into the tables of a project file, with a note on each doubt."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomlkit

from liftwatch.analysis import wording
from liftwatch.analysis.errors import UsageError
from liftwatch.init import columns as hints
from liftwatch.init.columns import Roles, roles, slug, strength
from liftwatch.init.metrics import Table, metrics_of
from liftwatch.storage.inspection.profiling import Column, Profile
from liftwatch.storage.sources.listing import find_files

_MOST_METRICS = 8
_LOPSIDED = 1.25
_COMMENT_COLUMN = 36
_HEADING = "Drafted by `liftwatch init`. `liftwatch check` tries it on the files."


class Draft:
    """The file so far, whose last table takes each new key, and what to tell the user."""

    def __init__(self) -> None:
        self.document = tomlkit.document().add(tomlkit.comment(_HEADING))
        self.guessed: list[str] = []
        self.to_check: list[str] = []

    def table(self, *path: str) -> None:
        self._last: Any = self.document
        for name in path:
            self._last = self._last.setdefault(name, tomlkit.table())

    def key(self, name: str, value: object, why: str = "", *, active: bool = True) -> None:
        """A key that is not `active` is written as a comment, for the user to turn on."""
        value = value.name if isinstance(value, Column) else value
        if not value and value is not False:
            return
        item: Any = tomlkit.inline_table() if isinstance(value, dict) else tomlkit.item(value)
        if isinstance(value, dict):
            item.update(value)
        line = f"{'' if active else '# '}{name} = {item.as_string()}"
        gap = " " * max(2, _COMMENT_COLUMN - len(line))
        if not active:
            self._last.add(tomlkit.comment(f"{line[2:]}{gap}# {why}"))
            return
        if why:
            item.comment(why).trivia.comment_ws = gap
        self._last[name] = item


@dataclass(frozen=True)
class _Source:
    name: str
    roles: Roles


def draft(folder: Path, given: Sequence[str], profiles: Sequence[Profile]) -> Draft:
    """`given` holds the files, folders and globs as the user named them."""
    sources = _name_sources(profiles)
    if not (exposures := [source for source in sources if source.roles.arm]):
        raise UsageError(
            "no column looks like the arm that each unit saw. Include the file that has it, or "
            'name that column "variant"; docs/project-file.md shows how to write the file by hand.'
        )
    seen = max(exposures, key=lambda source: source.roles.profile.rows)
    outcomes = [_joined(source, seen) for source in sources if source is not seen]
    result = Draft()
    for source in (seen, *outcomes):
        _source(result, source, _paths(folder, given, source.roles.profile))
    joined = [source for source in outcomes if source.roles.unit]
    for name, where, units in _experiments(result, seen):
        _experiment(result, name, where, units, seen)
        _metrics(result, name, seen, joined)
    result.document.add(tomlkit.nl()).add(tomlkit.comment("[alerts.team]"))
    result.document.add(tomlkit.comment('webhook = "${TEAM_WEBHOOK}"'))
    return result


def _name_sources(profiles: Sequence[Profile]) -> list[_Source]:
    sources: list[_Source] = []
    for profile in profiles:
        paths = [Path(file.path) for file in profile.files]
        stem = slug(_common_stem(paths))
        name = (
            stem if len(stem) > 2 and stem not in ("part", "data") else slug(paths[0].parent.name)
        )
        while name in [source.name for source in sources]:
            name += "_2"
        sources.append(_Source(name, roles(profile)))
    return sources


def _common_stem(paths: Sequence[Path]) -> str:
    """How all their names begin, less any date or number."""
    letters = zip(*(path.name.partition(".")[0] for path in paths), strict=False)
    shared = "".join(same[0] for same in takewhile(lambda each: len(set(each)) == 1, letters))
    return shared.rstrip("0123456789-")


def _joined(source: _Source, seen: _Source) -> _Source:
    """The unit of an outcome is the column that holds the exposures' ids, whatever its name."""
    unit, member, profile = seen.roles.unit, seen.roles.member, source.roles.profile
    keys = {column.key: column for column in profile.columns}
    shares = {
        column: profile.share_found(column, seen.roles.profile, unit)
        + (column is source.roles.unit) / 100
        for column in profile.columns
        if unit and (column is source.roles.unit or hints.is_id(column) or column.kind == "text")
    }
    found = max(
        (column for column in shares if shares[column]), key=lambda c: shares[c], default=None
    )
    if unit and member and unit.key in keys:
        found = keys[unit.key]  # where both kinds of id are integers, their values overlap
    elif unit and member and member.key in keys and found in (None, keys[member.key]):
        raise UsageError(
            f'the arms were assigned by "{unit.name}", so that is the unit, but {source.name} '
            f'has only "{member.name}". Add "{unit.name}" to its export.'
        )
    event_id = None if source.roles.event_id is found else source.roles.event_id
    return replace(source, roles=replace(source.roles, unit=found, arm=None, event_id=event_id))


def _source(result: Draft, source: _Source, path: str | list[str]) -> None:
    name, role = source.name, source.roles
    result.table("sources", name)
    result.key("path", path, "a file, a folder or a glob")
    result.key("unit", role.unit, "who is counted")
    result.key("arm", role.arm, "what they saw")
    result.key("time", role.time, 'in UTC; else add timezone = "Europe/Berlin"')
    result.key("count", role.count, "the units in each row")
    result.key(
        "cumulative",
        role.is_cumulative if role.count else None,
        "whether the totals run from the start",
    )
    # An order's id may repeat for its line items, which must not be merged unasked.
    is_event_id = role.event_id is not None and (
        role.profile.is_unique(role.event_id) or bool(strength(role.event_id.name, "event insert"))
    )
    result.key("id", role.event_id, "rows with equal ids are one event", active=is_event_id)

    found = {"unit": role.unit, "arm": role.arm, "time": role.time, "count": role.count}
    listed = ", ".join(f'{key} "{column.name}"' for key, column in found.items() if column)
    result.guessed.append(f"{name} holds {'exposures' if role.arm else 'outcomes'}: {listed}")
    if role.unit and role.member and role.arm:
        result.to_check.append(
            f'the unit is "{role.unit.name}", not "{role.member.name}": the arm never varies '
            "within one, so arms were assigned by it"
        )
    if role.event_id and not is_event_id:
        result.to_check.append(
            f'rows of {name} that share a "{role.event_id.name}" add up; else set `id`'
        )
    if role.count:
        kind = "running totals" if role.is_cumulative else "totals per period"
        result.to_check.append(
            f'{name} holds {kind} of "{role.count.name}"; else change `cumulative`'
        )
    elif not role.unit:
        consequence = "each row is a unit" if role.arm else "no metric reads it"
        result.to_check.append(f"{name} has no column of unit ids, so {consequence}")
    if not role.time:
        result.to_check.append(f"{name} has no time column; name one as `time` if there is")


def _paths(folder: Path, given: Sequence[str], profile: Profile) -> str | list[str]:
    """A folder or a glob where one holds just these files, so that later ones are found too."""
    root, paths = folder.resolve(), [Path(file.path) for file in profile.files]
    alike = paths[0].with_name(f"{glob.escape(_common_stem(paths))}*{paths[0].suffix}")

    def written(path: Path) -> str:
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

    for pattern in [*(Path(name).resolve() for name in given), alike]:
        if {Path(file.path) for file in find_files(root, [str(pattern)])} == set(paths):
            return written(pattern)
    return list(map(written, paths))


def _experiments(
    result: Draft, seen: _Source
) -> Iterator[tuple[str, dict[str, str], dict[str, int]]]:
    """Each one's name, its `where`, and its rows by arm."""
    role, profile = seen.roles, seen.roles.profile
    assert role.arm
    where = {}
    if role.event and (kind := role.exposure_event):
        where[role.event.name] = kind
        result.to_check.append(f'the rows whose {role.event.name} is "{kind}" are the exposures')
    if not role.experiment:
        yield seen.name, where, {arm: n for (arm,), n in profile.combinations(role.arm).items()}
        return
    counts = profile.combinations(role.experiment, role.arm)
    for label in dict.fromkeys(label for label, _ in counts):
        units = {arm: n for (own, arm), n in counts.items() if own == label}
        if len(units) > 1:
            yield label.replace("@", "_"), where | {role.experiment.name: label}, units


def _experiment(
    result: Draft, name: str, where: dict[str, str], units: dict[str, int], seen: _Source
) -> None:
    spellings = {arm.lower(): arm for arm in sorted(units, key=lambda arm: units[arm])}
    most = max(units.values())
    # A stray label would be an arm that is forever short of units.
    arms = sorted(
        arm for arm in spellings.values() if units[arm] >= most / 200 or len(spellings) == 2
    )
    arms.sort(key=lambda arm: -strength(arm, hints.CONTROL))
    result.table("experiments", name)
    result.key("source", seen.name)
    result.key("where", where, "its rows of the source")
    result.key("arms", arms, "the control first")
    result.key("split", [1] * len(arms), "the planned traffic; equal by default", active=False)
    segments = [column.name for column in seen.roles.segments]
    result.key("segments", segments, "clear harm in one of them holds a decision")
    result.guessed.append(f"{name} tests {wording.listed(arms[1:])} against {arms[0]}")
    if not strength(arms[0], hints.CONTROL):
        result.to_check.append(f"{name}: {arms[0]} is the control; if not, reorder `arms`")
    if left_out := [arm for arm in spellings.values() if arm not in arms]:
        result.to_check.append(f"{name}: too rare to be an arm: {wording.listed(left_out)}")
    if most > _LOPSIDED * min(units[arm] for arm in arms) + 3 * most**0.5:
        sizes = ", ".join(f"{arm} {units[arm]:,}" for arm in arms)
        result.to_check.append(f"{name}: the arms are uneven ({sizes}); if by plan, set `split`")


def _metrics(result: Draft, experiment: str, seen: _Source, outcomes: list[_Source]) -> None:
    found = [metric for source in outcomes for metric in metrics_of(source.roles, source.name)]
    found += metrics_of(seen.roles, None)
    found.sort(key=lambda metric: metric[1]["type"] != "conversion")
    metrics: dict[str, Table] = {}
    for name, table in found[:_MOST_METRICS]:
        taken = name in metrics
        metrics[f"{table.get('source') or seen.name}_{name}" if taken else name] = table
    if not metrics:
        raise UsageError(
            f"no column of {seen.name} looks like an outcome, and no other file holds its unit "
            "ids. Include the file of orders or conversions."
        )
    primary = next(iter(metrics))
    result.key("primary", primary, "the metric that decides")
    for name, table in metrics.items():
        result.table("experiments", experiment, "metrics", name)
        for key, value in table.items():
            result.key(key, value, "a unit's rows add up" if key == "per" else "")
        if table.get("per"):
            result.to_check.append(
                f"{name} adds up each unit's rows, which suits a count; for a duration or a score "
                'of each row, set per = "row"'
            )
    result.guessed.append("metrics: " + ", ".join(f"{n} ({t['type']})" for n, t in metrics.items()))
    result.to_check.append(
        f'{primary} decides, and more is better; else set `primary`, or better = "lower"'
    )
