"""Gathers what the doubts and the outlook look at, from the experiment's own file."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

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

_DAY = timedelta(days=1)


def with_ending(con: Connection, target: Target, looks: StoredLooks) -> StoredLooks:
    """Marks the open look if `end` has passed and the windows have closed."""
    if (left := days_to_end(con, target)) is None:
        return looks
    enrolled = looks.enrolment.units[-1].sum()
    closed = all(totals.n[-1].sum() == enrolled for totals in looks.totals.values())
    ended = np.zeros(len(looks.enrolment.units), bool)
    # Where rows stop with the experiment, none will ever be dated past its end.
    ended[-1] = (left <= 0 and closed) or (left <= 1 and target.circumstances["overdue"])
    return replace(looks, enrolment=replace(looks.enrolment, ended=ended))


def days_to_end(con: Connection, target: Target) -> float | None:
    _, end = target.definition.span
    [(as_of,)] = run(con, "select as_of from experiment.enrolment where not closed")
    return None if end is None or as_of is None else float((end - as_of) / _DAY)


def gather_facts(con: Connection, target: Target, now: StoredLooks, tables: Tables) -> Facts:
    definition, experiment = target.definition, target.definition.experiment
    [(since, as_of)] = run(con, "select since, as_of from experiment.enrolment where not closed")
    hours = range(0)
    if since and as_of:
        last = min(as_of, definition.span[1] or as_of)
        hours = range(as_microseconds(since) // HOUR, as_microseconds(last) // HOUR + 1)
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
    return Facts(
        design=experiment.design,
        look=OpenLook(definition.name, look, arms, trajectory),
        enrolment=now.enrolment,
        totals=now.totals,
        sources=sources,
        tally=tally,
        hours=hours,
    )
