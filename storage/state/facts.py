"""Gathers what the doubts and the outlook look at, from the experiment's own file."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.decision.doubts.facts import Count, Facts
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.trajectory import Tables
from liftwatch.storage.counting.clock import HOUR, as_microseconds
from liftwatch.storage.counting.tally import summed
from liftwatch.storage.database import Connection, run
from liftwatch.storage.state.experiments import Target
from liftwatch.storage.state.stored_looks import StoredLooks
from liftwatch.storage.state.suspicions import suspicions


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


def with_ending(target: Target, looks: StoredLooks, days_to_end: float | None) -> StoredLooks:
    """Marks the open look if `end` has passed and the windows have closed."""
    if (left := days_to_end) is None:
        return looks
    enrolled = looks.enrolment.units[-1].sum()
    closed = all(totals.n[-1].sum() == enrolled for totals in looks.totals.values())
    ended = np.zeros(len(looks.enrolment.units), bool)
    # Where rows stop with the experiment, none will ever be dated past its end.
    ended[-1] = (left <= 0 and closed) or (left <= 1 and target.circumstances["overdue"])
    return replace(looks, enrolment=replace(looks.enrolment, ended=ended))


def gather_facts(
    con: Connection, target: Target, now: StoredLooks, tables: Tables, hours: range
) -> Facts:
    experiment = target.definition.experiment
    tally = defaultdict(list)
    rows = f"(from experiment.tally where hour is null or hour >= {hours.start})"
    for fact, metric, source, *count in run(con, f"from {summed(rows)}"):
        tally[fact, metric, source].append(Count(*count))
    for key, suspicion in suspicions(con, target):
        tally[key].append(suspicion)
    look = tables.looks.row(-1, named=True)
    arms, trajectory = (
        t.filter(look=look["look"]).to_dicts() for t in (tables.arms, tables.trajectory)
    )
    sources: dict[str | None, str] = {None: experiment.source}
    sources |= {name: experiment.source_of(metric) for name, metric in experiment.metrics.items()}
    open_look = OpenLook(target.definition.name, experiment.design, arms, trajectory, **look)
    return Facts(open_look, now.enrolment, now.totals, sources, tally, hours)
