"""What the doubts need beyond the experiment's tally: the state of its sources' files and rows.

These can change while no counted row does, so they are looked up afresh at each update.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from liftwatch.analysis.decision.tally import Counts, Entries
from liftwatch.analysis.keys import Where
from liftwatch.storage.counting.by_unit.set_aside import set_aside_outcomes
from liftwatch.storage.counting.reading.reader import Job
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.database import literal
from liftwatch.storage.events import set_aside
from liftwatch.storage.events.columns import (
    column_key,
    events_table,
    in_experiment,
    is_unreadable,
    matches,
)
from liftwatch.storage.events.rules import Rules, blank
from liftwatch.storage.formats import spelling
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Experiment
from liftwatch.storage.sources.records import among
from liftwatch.storage.state.experiments import Target

_FEW = 3
_LAYOUTS = """
    select source, columns, bookmark ->> '$[3][0]' = 'json' as is_json, list(id) as files,
        min(path) as path, min(path) filter (is_western) as western
    from store.files where status = 'loaded' and rows > 0 group by all order by min(id)
"""
_SET_ASIDE = f"""
    select source, list(distinct file), count_if(is_broken),
        count_if(not is_broken and reason <> '{set_aside.VALUE}')
    from (select *, not stored or detail like 'not a JSON%' as is_broken from store.set_aside)
    where reason not in ('blank', 'erased') group by source
"""


class _Layout(NamedTuple):
    """The files of a source that have the same columns."""

    source: str
    columns: list[str]
    is_json: bool
    files: list[int]
    path: str
    western: str | None


def suspicions(space: Workspace, target: Target, job: Job, since: datetime | None) -> Entries:
    """`since` is when the first unit enrolled."""
    definition, experiment = target.definition, target.definition.experiment
    for fact, source, files, problem in target.circumstances["files"]:
        yield (fact, None, source), _labelled(problem or "", files)
    for name, metric in experiment.metrics.items():
        if metric.may_mean_an_average:
            yield ("unexplained_sum", name, experiment.source_of(metric)), _labelled("")
    layouts, listed = list(map(_Layout._make, space.answer(_LAYOUTS))), space.answer(_SET_ASIDE)
    yield from _lost_columns(space, experiment, layouts, since)
    yield from _misread_text(experiment, layouts)
    yield from _unreadable_files(space, definition, {source: files for source, files, *_ in listed})
    if definition.exposures.count:
        return
    for source, _, broken, _ in listed:
        if source != experiment.source:  # a lost exposure shows in the split
            for name in (
                n for n, m in experiment.metrics.items() if experiment.source_of(m) == source
            ):
                yield ("broken", name, source), _labelled("", broken or 0)
    yield from set_aside_outcomes(
        space, job, [of for of, *_, rows in listed if (rows or 0) >= _FEW]
    )


def _labelled(label: str, rows: int = 1) -> Counts:
    return Counts.by_name([label], [rows])


def _readers(experiment: Experiment) -> Iterator[tuple[str | None, str, Where, list[str]]]:
    """The exposures and each metric, with the source, the `where` and the number columns."""
    yield None, experiment.source, experiment.where, []
    for name, metric in experiment.metrics.items():
        if metric.has_rows:
            numbers = [*metric.number_columns.values()]
            yield name, experiment.source_of(metric), metric.where, numbers


def _unreadable_files(
    space: Workspace, definition: Definition, flawed: Mapping[str, list[int]]
) -> Entries:
    """Files in which too many of a reader's own rows are unreadable, or any reads two ways."""
    experiment = definition.experiment
    for metric, source, where, values in _readers(experiment):
        if source not in flawed or not (where or values):
            continue
        spelling.define_readers(space.con)
        rules = Rules(source, definition.sources[source], [experiment], datetime.min)
        faults = [(is_unreadable(name), set_aside.fault_of_number(rules, name)) for name in values]
        # Without a `where`, ingest has judged the same rows already.
        faults += rules.faults() if where else []
        cases = " ".join(f"when {test} then {words}" for test, words in faults)
        is_own = in_experiment(experiment, experiment.metrics[metric]) if metric else "true"
        query = f"""
            select path, count(*), count(fault), min(fault),
                min(fault) filter (fault like {literal("%" + set_aside.BOTH_WAYS)})
            from (
                select file as id, case when {blank(rules.named)} then null {cases} end as fault
                from {rules.table}
                where {among("file", flawed[source])} and removed is null
                    and {matches(where)} and {is_own}
            )
            join store.files using (id) group by id, path order by path
        """
        for path, read, bad, fault, two_ways in space.answer(query):
            if two_ways or set_aside.is_too_many(bad, read):
                label = f"{path}: {two_ways or fault}"
                yield ("unreadable_file", metric, source), _labelled(label, bad)
                break


def _misread_text(experiment: Experiment, layouts: list[_Layout]) -> Entries:
    """Files that have a column twice, or whose encoding could not spell what is sought."""
    for metric, source, where, values in _readers(experiment):
        labels = ([*(test.among or ()), *(test.other_than or ())] for test in where.values())
        sought = [*where, *values, *chain(*labels), *([] if metric else experiment.arms)]
        for layout in (layout for layout in layouts if layout.source == source):
            for text in sought if layout.western else []:
                if text.encode("cp1252", "ignore").decode("cp1252") != text:
                    label = f'"{text}" in {layout.western}'
                    yield ("foreign_text", metric, source), _labelled(label)
            for column in [*where, *values]:
                if f"{column_key(column)}_(2)" in layout.columns:
                    label = f'"{column}" in {layout.path}'
                    yield ("twin_columns", metric, source), _labelled(label)


def _lost_columns(
    space: Workspace, experiment: Experiment, layouts: list[_Layout], since: datetime | None
) -> Entries:
    """Files from the experiment's time, with rows that only a column they lack could rule out."""
    for metric, source, where, values in _readers(experiment):
        own = [(x.columns, x.is_json, x.files) for x in layouts if x.source == source]
        for column in dict.fromkeys(map(column_key, [*where, *values])):
            usual = {name for columns, _, _ in own if column in columns for name in columns}
            for columns, is_json, files in (layout for layout in own if column not in layout[0]):
                rest = {key: wanted for key, wanted in where.items() if column_key(key) in columns}
                # One log may keep each kind of event in files of its own, and JSON leaves out
                # blanks. There, only a new column in its place shows that one was lost.
                may_lack = is_json or (source == experiment.source and not rest)
                is_renamed = set(columns) - usual and len(columns) >= len(usual)
                if (is_renamed or not may_lack) and (
                    path := _first_with_rows(space, source, files, rest, since)
                ):
                    label = f'"{column}" in {path}'
                    yield ("lost_column", metric, source), _labelled(label)
                    break


def _first_with_rows(
    space: Workspace,
    source: str,
    files: list[int],
    where: Mapping[str, Any],
    since: datetime | None,
) -> str | None:
    query = f"""
        select min(path) from store.files where id in (
            select file from {events_table(source)}
            where {among("file", files)} and added >= 0 and removed is null and {matches(where)}
                and coalesce(time >= {literal(since) if since else "null"}::timestamp, true)
        )
    """
    return space.answer(query)[0][0]  # type: ignore[no-any-return]
