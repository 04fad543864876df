"""Gathers what the doubts and the outlook look at, from the experiment's own file."""

import math
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.breakdown import Breakdown
from liftwatch.analysis.decision.doubts.facts import Count, Facts
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.trajectory import Tables
from liftwatch.storage.counting.clock import HOUR, as_microseconds
from liftwatch.storage.counting.tally import summed
from liftwatch.storage.database import Connection, rows, run
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state.experiments import Target
from liftwatch.storage.state.findings.suspicions import suspicions
from liftwatch.storage.state.stored_looks import StoredLooks


class Span(NamedTuple):
    hours: range
    """From the first enrolment to the open look or to `end`. Empty without times."""
    days_to_end: float | None


def span_of(con: Connection, target: Target) -> Span:
    _, end = target.definition.span
    [(since, as_of)] = run(con, "select since, as_of from experiment.enrolment where not closed")
    hours = range(0)
    if since and as_of:
        last = min(as_of, end or as_of)
        hours = range(as_microseconds(since) // HOUR, as_microseconds(last) // HOUR + 1)
    return Span(hours, (end - as_of) / timedelta(days=1) if end and as_of else None)


def pending_units(con: Connection) -> dict[str, int]:
    """By metric, the units of the open look that it does not count yet."""
    query = """
        select metric, (list_sum(enrolled) - sum(counted))::bigint as units
        from experiment.totals join experiment.enrolment using (look) where not closed
        group by metric, enrolled having units > 0 order by metric
    """
    return dict(run(con, query))


def with_ending(
    con: Connection, target: Target, looks: StoredLooks, days_to_end: float | None
) -> StoredLooks:
    """Marks the open look if `end` has passed and the windows have closed."""
    if (left := days_to_end) is None:
        return looks
    closed = not pending_units(con)
    ended = np.zeros(len(looks.enrolment.units), bool)
    # Where rows stop with the experiment, none will ever be dated past its end.
    ended[-1] = (left <= 0 and closed) or (left <= 1 and target.circumstances["overdue"])
    return replace(looks, enrolment=replace(looks.enrolment, ended=ended))


def gather_facts(
    con: Connection,
    target: Target,
    now: StoredLooks,
    tables: Tables,
    breakdown: Breakdown,
    hours: range,
) -> Facts:
    experiment = target.definition.experiment
    tally = defaultdict(list)
    own = f"""(
        from experiment.tally
        where (hour is null or hour >= {hours.start}) and fact not like 'segment:%'
    )"""
    for fact, metric, source, *count in run(
        con, f"select * exclude (stratum), stratum from {summed(own)}"
    ):
        tally[fact, metric, source].append(Count(*count))
    for key, suspicion in suspicions(con, target):
        tally[key].append(suspicion)
    look = tables.looks.row(-1, named=True)
    arms, trajectory = (
        t.filter(look=look["look"]).to_dicts() for t in (tables.arms, tables.trajectory)
    )
    sources: dict[str | None, str] = {None: experiment.source}
    sources |= {name: experiment.source_of(metric) for name, metric in experiment.metrics.items()}
    look["segments"] = rows(con, "from experiment.segments")
    open_look = OpenLook(target.definition.name, experiment.design, arms, trajectory, **look)
    phases = _phases(target.definition, hours)
    return Facts(
        open_look, now.enrolment, now.totals, now.raw, breakdown, sources, tally, hours, phases
    )


def _phases(definition: Definition, hours: range) -> list[slice]:
    later = [as_microseconds(start) / HOUR - hours.start for start in definition.phase_starts[1:]]
    edges = np.clip([0, *later, len(hours)], 0, len(hours)).tolist()
    spans = [slice(math.ceil(start), math.floor(stop)) for start, stop in pairwise(edges)]
    return [span for span in spans if span.start < span.stop]
