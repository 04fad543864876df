"""Which rows of `health`, and what else, a person should hear about."""

from collections.abc import Iterator
from dataclasses import dataclass

from liftwatch.analysis import wording
from liftwatch.status.words import counted
from liftwatch.storage.database import Row
from liftwatch.storage.results.overview import Overview

# Any sound export has these. A reason that is not listed is a warning.
_OF_OTHERS = ("unrelated", "other_experiment")
_ORDINARY = {
    *("counted", "identical_rows", "blank", "no_value", "repeat", "repeat_exposure", "superseded"),
    *(*_OF_OTHERS, "before_start", "after_end", "pending"),
    *("orphan", "before_exposure", "after_window", "several_arms"),
    *("before_window", "before_step", "erased", "shared_alias"),
}
_SEVERAL_ARMS_WARNING = 0.01
_DOUBT_THAT_NAMES = {"refused_file": "feed", "outside_path": "ambiguous"}


@dataclass(frozen=True)
class Notice:
    reason: str
    text: str
    examples: tuple[str, ...] = ()
    is_warning: bool = True
    is_repeat: bool = False
    """Whether the verdict's reason, or a doubt, says it already."""


def notices(overview: Overview) -> list[Notice]:
    """The warnings first."""
    found = [*_of_the_experiment(overview), *_of_health(overview), *_of_deliveries(overview)]
    return sorted(found, key=lambda notice: not notice.is_warning)


def beside_the_reason(overview: Overview) -> list[Notice]:
    return [notice for notice in notices(overview) if not notice.is_repeat]


def warnings(overview: Overview) -> list[Notice]:
    return [notice for notice in notices(overview) if notice.is_warning]


def _of_the_experiment(overview: Overview) -> Iterator[Notice]:
    if problem := overview.experiment["problem"]:
        outdated = ", so these results are out of date" * overview.has_look
        yield Notice("failed_update", f"The last update failed{outdated}: {problem}")
    for doubt in overview.look.doubts if overview.has_look else ():
        text = "Accepted: " * doubt.accepted + doubt.text
        yield Notice(doubt.doubt, text, is_repeat=doubt in overview.look.doubts_in_reason)
    if conflict := overview.outlook.prior_conflict:
        yield Notice("prior_conflict", conflict)


def _of_deliveries(overview: Overview) -> Iterator[Notice]:
    for row in overview.undelivered:
        text = f'{counted(row["alerts"], "alert")} not yet delivered to "{row["channel"]}".'
        errors = (row["error"],) if row["error"] else ()
        yield Notice("undelivered", f"{text} The next run tries again.", errors)


def _of_health(overview: Overview) -> Iterator[Notice]:
    """Metrics that share a source share its faults, which are told once."""
    alike: dict[tuple[object, ...], list[Row]] = {}
    for row in overview.health:
        is_note = row["rows"] is None
        source = overview.definition.sources.get(row["source"]) if overview.has_look else None
        is_revised = row["reason"] == "conflicting_id" and source and source.cursor
        is_ordinary = row["reason"] in _ORDINARY or is_revised
        if is_note or not is_ordinary or _leaves_nothing(overview, row):
            key = tuple(row[column] for column in ("source", "reason", "rows", "units", "detail"))
            alike.setdefault(key, []).append(row)
    for rows in alike.values():
        metrics = [row["metric"] for row in rows if row["metric"]]
        yield _note(overview, rows[0], metrics) if rows[0]["rows"] is None else _fate(rows[0])


def _leaves_nothing(overview: Overview, row: Row) -> bool:
    """An ordinary reason is suspect when it took the most rows, and none was counted."""
    peers = [
        other
        for other in overview.health
        if other["rows"] and other["metric"] == row["metric"] and other["reason"] not in _OF_OTHERS
    ]
    return (
        (row["metric"] is None or overview.has_data)
        and not any(other["reason"] in ("counted", "identical_rows", "no_value") for other in peers)
        and row is max(peers, key=lambda other: other["rows"], default=None)
    )


def _fate(row: Row) -> Notice:
    examples = [
        ":".join(str(part) for part in (each["path"], each["line"]) if part is not None)
        + (f": {each['detail']}" if each["detail"] else "")
        for each in row["examples"]
    ]
    text = f"{counted(row['rows'], 'row')} of {row['source']} set aside: {row['detail']}."
    if row["reason"] in _ORDINARY:
        text = f"Nothing counted{' for ' + row['metric'] if row['metric'] else ''}. {text}"
    return Notice(row["reason"], text, tuple(examples))


def _note(overview: Overview, row: Row, metrics: list[str]) -> Notice:
    text, units = row["detail"], row["units"]
    if units:
        many = f"{units:,}" if row["reason"] == "shared_alias" else counted(units, "unit")
        text = f"{many} {text}."
    if row["reason"] == "refused_file":
        text = f"A file was refused: {text}"
    elif row["reason"] == "no_files":
        text = f"Nothing to count: {text}."
    elif metrics:
        text = f"{wording.listed(metrics)}: {text}"
    is_warning = row["reason"] not in _ORDINARY or (
        row["reason"] == "several_arms" and units > _SEVERAL_ARMS_WARNING * overview.look.units
    )
    return Notice(row["reason"], text, is_warning=is_warning, is_repeat=_is_named(overview, row))


def _is_named(overview: Overview, row: Row) -> bool:
    """Whether it is about a file that a doubt names, as it does the only one of its kind."""
    reason, source = row["reason"], row["source"]
    doubts = {(doubt.doubt, doubt.source) for doubt in overview.look.doubts}
    alike = [
        each for each in overview.health if (each["reason"], each["source"]) == (reason, source)
    ]
    return (_DOUBT_THAT_NAMES.get(reason), source) in doubts and len(alike) == 1
