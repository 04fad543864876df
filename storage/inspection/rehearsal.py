"""Loads what a run would into a copy of the store, and finds settings that miss the data."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from liftwatch.analysis.errors import nearest
from liftwatch.analysis.keys import Key, Mistake, Where
from liftwatch.storage import layout
from liftwatch.storage.database import Connection, Row, log_of, rows, run, scalar
from liftwatch.storage.events.columns import column_key, events_table, matches, text_column
from liftwatch.storage.events.ingest import ingest
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.events.table import stored_columns
from liftwatch.storage.formats.spelling import define_readers
from liftwatch.storage.inspection.assignment import assigned_on
from liftwatch.storage.lock import project_lock
from liftwatch.storage.settings.project_file import ProjectFileError
from liftwatch.storage.settings.tables import Experiment, Settings, Source
from liftwatch.storage.sources.kinds import kind_of
from liftwatch.storage.sources.listing import list_files
from liftwatch.storage.store import open_store

_PRESENT = "added is not null and removed is null"
_MOST_LABELS = 1000


@dataclass
class Rehearsal:
    mistakes: list[Mistake] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by path."""
    sources: list[Row] = field(default_factory=list)
    """`source`, `has_path`, `files`, `new_files`, `new_rows`, `rows`, `first` and `last` time."""
    set_aside: list[Row] = field(default_factory=list)
    """By `source` and `reason`: `rows`, and the `path`, `line` and `detail` of the first."""
    exposures: dict[str, dict[str, int]] = field(default_factory=dict)
    """Rows by experiment and arm."""


def rehearse(folder: Path, settings: Settings, now: datetime) -> Rehearsal:
    found = Rehearsal()
    with tempfile.TemporaryDirectory() as temporary:
        _copy_store(folder, scratch := Path(temporary))
        with open_store(scratch) as con:
            define_readers(con)
            experiments = list(settings.experiments.values())
            for name, source in settings.sources.items():
                _load(con, folder, scratch, Rules(name, source, experiments, now), found)
            filled = {row["source"] for row in found.sources if row["rows"]}
            for name, experiment in settings.experiments.items():
                _match(con, name, experiment, settings, filled, found)
            found.set_aside = rows(
                con,
                """
                select set_aside.source, reason, count(*) as rows,
                    unnest(min({path: path, line: line, detail: detail}))
                from set_aside join files on file = id group by 1, 2 order by 1, 2
                """,
            )
    return found


def _copy_store(folder: Path, scratch: Path) -> None:
    store, copy = layout.store_file(folder), layout.store_file(scratch)
    copy.parent.mkdir()
    with project_lock(folder) if store.exists() else nullcontext():
        for path, to in ((store, copy), (log_of(store), log_of(copy))):  # a kill leaves a log
            if path.exists():
                shutil.copyfile(path, to)


def _load(con: Connection, folder: Path, scratch: Path, rules: Rules, found: Rehearsal) -> None:
    files, skipped = list_files(folder, rules.source.path)
    found.skipped |= skipped
    try:
        loaded = ingest(
            con, folder, [kind_of(rules.source)(con, folder, rules, 0)], scratch=scratch
        )
    except ProjectFileError as error:
        found.mistakes += error.mistakes
        return
    query = f"select count(*) as rows, min(time) as first, max(time) as last from {rules.table}"
    [held] = rows(con, f"{query} where {_PRESENT}")
    entries = 1 if rules.source.database else len(files)
    news = {"files": entries, "new_files": loaded.files, "new_rows": loaded.rows}
    found.sources.append({"source": rules.name, "has_path": bool(rules.source.path)} | news | held)
    found.refused += loaded.problems
    if rules.source.database and not (held["rows"] or loaded.rows or loaded.problems):
        found.mistakes.append((("sources", rules.name, "query"), "this gives no rows"))
    if rules.source.path and not files and not held["rows"]:
        found.mistakes.append(
            (
                ("sources", rules.name, "path"),
                f"this matches no data file, seen from {folder.resolve()}",
            )
        )


def _match(
    con: Connection,
    name: str,
    experiment: Experiment,
    settings: Settings,
    filled: set[str],
    found: Rehearsal,
) -> None:
    for metric_name, metric in experiment.metrics.items():
        if (source := experiment.source_of(metric)) in filled:
            key: Key = ("experiments", name, "metrics", metric_name, "where")
            found.mistakes += _unseen_values(con, source, metric.where, key)
    if experiment.source not in filled:
        return
    key = ("experiments", name, "where")
    found.mistakes += _unseen_values(con, experiment.source, experiment.where, key)
    column = settings.sources[experiment.source].arm or ""
    labels = _labels(con, experiment.source, column, matches(experiment.where))
    found.exposures[name] = labels
    found.mistakes += _finer_unit(con, name, experiment, settings.sources[experiment.source])
    for arm in experiment.arms:
        if labels and arm.lower() not in map(str.lower, labels):
            others = [label for label in labels if label not in experiment.arms]
            advice = nearest(arm, others) if others else "Check how units are assigned."
            found.mistakes.append(
                (("experiments", name, "arms"), f'no row has the arm "{arm}". {advice}')
            )


def _finer_unit(
    con: Connection, name: str, experiment: Experiment, source: Source
) -> Iterator[Mistake]:
    if source.count or not source.arm:
        return
    rules = Rules(experiment.source, source, [experiment], datetime.min)
    taken = {*rules.named} - set(map(column_key, experiment.segments))
    others = [column for column in stored_columns(con, rules) if column not in taken]
    own = f"{_PRESENT} and {matches(experiment.where)}"
    exposures = f"select *, rowid as row from {rules.table} where {own}"
    unit = text_column(source.unit) if source.unit else "row"
    if column := assigned_on(con, exposures, unit, text_column(source.arm), others):
        yield (
            ("sources", experiment.source, "unit"),
            f'the arms of "{name}" were evidently assigned by "{column}": units that share one '
            "share their arm. Counting them apart makes noise look like a lift. Set "
            f'unit = "{column}" here and in the sources of its outcomes.',
        )


def _unseen_values(con: Connection, source: str, where: Where, key: Key) -> Iterator[Mistake]:
    for column, test in where.items():
        rows = f"from {events_table(source)} where {_PRESENT} and {matches({column: test})}"
        if scalar(con, f"select exists ({rows})"):
            continue
        if test.among:
            value, labels = test.among[0], _labels(con, source, column, "true")
            yield key, f'no row has {column} = "{value}". {nearest(value, labels)}'
        else:
            yield key, f"no row passes the test of {column}."


def _labels(con: Connection, source: str, column: str, where: str) -> dict[str, int]:
    text = text_column(column)
    query = f"""
        select {text}, count(*) from {events_table(source)}
        where {_PRESENT} and {where} and {text} is not null
        group by 1 order by 2 desc, 1 limit {_MOST_LABELS}
    """
    return dict(run(con, query))
