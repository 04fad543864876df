"""What the doubts need beyond the experiment's tally: the state of its sources' files and rows.

These can change while no counted row does, so they are looked up afresh at each update.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import Any

from liftwatch.analysis.decision.doubts.facts import Count, Fact
from liftwatch.analysis.keys import Where
from liftwatch.storage.counting import subsets
from liftwatch.storage.counting.events import select_events
from liftwatch.storage.counting.relations import table
from liftwatch.storage.counting.units import enrol
from liftwatch.storage.database import Connection, Row, literal, rows, run, scalar
from liftwatch.storage.events import set_aside
from liftwatch.storage.events.columns import (
    column_key,
    events_table,
    in_experiment,
    is_unreadable,
    matches,
    text_column,
)
from liftwatch.storage.events.rules import Rules, blank
from liftwatch.storage.formats import spelling
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Experiment
from liftwatch.storage.sources.records import among
from liftwatch.storage.state.experiments import Target
from liftwatch.storage.state.source_rows import stored_rows

Entry = tuple[tuple[Fact, str | None, str], Count]

_FEW = 3
_LAYOUTS = """
    select source, columns, bookmark ->> '$[3][0]' = 'json' as is_json, list(id) as files,
        min(path) as path, min(path) filter (is_western) as western
    from store.files
    where status = 'loaded' and rows > 0 and source in ? group by all order by min(id)
"""


def suspicions(con: Connection, target: Target) -> Iterator[Entry]:
    definition = target.definition
    for fact, source, files, problem in target.circumstances["files"]:
        yield (fact, None, source), Count(problem, None, None, files, 0)
    for name, metric in definition.experiment.metrics.items():
        if metric.may_mean_an_average:
            source = definition.experiment.source_of(metric)
            yield ("unexplained_sum", name, source), Count(None, None, None, 1, 0)
    layouts = rows(con, _LAYOUTS, [list(definition.sources)])
    yield from _lost_columns(con, definition.experiment, layouts)
    yield from _misread_text(definition.experiment, layouts)
    listed = run(
        con,
        f"""
        select source, list(distinct file), count_if(is_broken),
            count_if(not is_broken and reason <> '{set_aside.VALUE}')
        from (select *, not stored or detail like 'not a JSON%' as is_broken from store.set_aside)
        where reason <> 'blank' group by source
        """,
    )
    yield from _unreadable_files(con, definition, {source: files for source, files, *_ in listed})
    if not definition.exposures.count:
        yield from _set_aside(con, definition, target.batches, listed)


def _readers(experiment: Experiment) -> Iterator[tuple[str | None, str, Where, list[str]]]:
    """The exposures and each metric, with the source, the `where` and the number columns."""
    yield None, experiment.source, experiment.where, []
    for name, metric in experiment.metrics.items():
        if metric.has_rows:
            numbers = [*metric.number_columns.values()]
            yield name, experiment.source_of(metric), metric.where, numbers


def _unreadable_files(
    con: Connection, definition: Definition, flawed: Mapping[str, list[int]]
) -> Iterator[Entry]:
    """Files in which too many of a reader's own rows are unreadable, or any reads two ways."""
    experiment = definition.experiment
    for metric, source, where, values in _readers(experiment):
        if source not in flawed or not (where or values):
            continue
        spelling.define_readers(con)
        rules = Rules(source, definition.sources[source], [experiment], datetime.min)
        faults = [(is_unreadable(name), set_aside.fault_of_number(rules, name)) for name in values]
        # Without a `where`, ingest has judged the same rows already.
        faults += rules.faults() if where else []
        cases = " ".join(f"when {test} then {words}" for test, words in faults)
        is_own = in_experiment(experiment, experiment.metrics[metric]) if metric else "true"
        query = f"""
            select path, count(*), count(fault), min(fault), min(fault) filter (fault like ?)
            from (
                select file as id, case when {blank(rules.named)} then null {cases} end as fault
                from {rules.table}
                where {among("file", flawed[source])} and removed is null
                    and {matches(where)} and {is_own}
            )
            join store.files using (id) group by id, path order by path
        """
        for path, read, bad, fault, two_ways in run(con, query, [f"%{set_aside.BOTH_WAYS}"]):
            if two_ways or set_aside.is_too_many(bad, read):
                label = f"{path}: {two_ways or fault}"
                yield ("unreadable_file", metric, source), Count(label, None, None, bad, 0)
                break


def _misread_text(experiment: Experiment, layouts: list[Row]) -> Iterator[Entry]:
    """Files that have a column twice, or whose encoding could not spell what is sought."""
    for metric, source, where, values in _readers(experiment):
        labels = ([*(test.among or ()), *(test.other_than or ())] for test in where.values())
        sought = [*where, *values, *chain(*labels), *([] if metric else experiment.arms)]
        for layout in (layout for layout in layouts if layout["source"] == source):
            for text in sought if layout["western"] else []:
                if text.encode("cp1252", "ignore").decode("cp1252") != text:
                    label = f'"{text}" in {layout["western"]}'
                    yield ("foreign_text", metric, source), Count(label, None, None, 1, 0)
            for column in [*where, *values]:
                if f"{column_key(column)}_(2)" in layout["columns"]:
                    label = f'"{column}" in {layout["path"]}'
                    yield ("twin_columns", metric, source), Count(label, None, None, 1, 0)


def _lost_columns(con: Connection, experiment: Experiment, layouts: list[Row]) -> Iterator[Entry]:
    """Files from the experiment's time, with rows that only a column they lack could rule out."""
    for metric, source, where, values in _readers(experiment):
        own = [(x["columns"], x["is_json"], x["files"]) for x in layouts if x["source"] == source]
        for column in dict.fromkeys(map(column_key, [*where, *values])):
            usual = {name for columns, _, _ in own if column in columns for name in columns}
            for columns, is_json, files in (layout for layout in own if column not in layout[0]):
                rest = {key: wanted for key, wanted in where.items() if column_key(key) in columns}
                # One log may keep each kind of event in files of its own, and JSON leaves out
                # blanks. There, only a new column in its place shows that one was lost.
                may_lack = is_json or (source == experiment.source and not rest)
                is_renamed = set(columns) - usual and len(columns) >= len(usual)
                if (is_renamed or not may_lack) and (
                    path := _first_with_rows(con, source, files, rest)
                ):
                    label = f'"{column}" in {path}'
                    yield ("lost_column", metric, source), Count(label, None, None, 1, 0)
                    break


def _first_with_rows(
    con: Connection, source: str, files: list[int], where: Mapping[str, Any]
) -> str | None:
    query = f"""
        select min(path) from store.files where id in (
            select file from {events_table(source)}
            where {among("file", files)} and added >= 0 and removed is null and {matches(where)}
                and coalesce(time >= (select min(since) from experiment.enrolment), true)
        )
    """
    return scalar(con, query)  # type: ignore[no-any-return]


def _set_aside(
    con: Connection, definition: Definition, batches: Mapping[str, int], listed: list[Any]
) -> Iterator[Entry]:
    """Outcomes that could not be read, by the arm of their unit where that can be."""
    experiment = definition.experiment
    unread = {}
    for name, metric in experiment.metrics.items():
        source = experiment.source_of(metric)
        for broken, stored in (counts for of, _, *counts in listed if of == source):
            if source != experiment.source:  # a lost exposure shows in the split
                yield ("broken", name, source), Count(None, None, None, broken or 0, 0)
            if (stored or 0) >= _FEW and (unit := definition.sources[source].unit):
                unread[name] = f"""
                    select key, {text_column(unit)} as unit, {literal(name)} as metric,
                        {literal(source)} as source
                    from {events_table(source)} where added is null and removed is null
                        and {matches(metric.where)} and {in_experiment(experiment, metric)}
                """
    if not unread:
        return
    lost = table(con, "unread", " union all ".join(unread.values()))
    exposures = stored_rows(con, {experiment.source: batches[experiment.source]})
    [fetched] = subsets.fetch(con, definition, exposures, f"(select key from {lost})").values()
    units = enrol(con, definition, select_events(con, definition, experiment.source, fetched))
    for metric_name, source, arm, lost_rows, having in run(
        con,
        f"""
        select metric, source, arm, count(*), count(distinct unit)
        from {lost} join {units.enrolled} using (unit) group by all
        """,
    ):
        yield ("unreadable", metric_name, source), Count(None, arm, None, lost_rows, having)
