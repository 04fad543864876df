"""Gathers what the doubts and the outlook look at."""

import math
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.breakdown import Breakdown
from liftwatch.analysis.decision.doubts.facts import Facts
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.decision.tally import Tally
from liftwatch.analysis.tables import Columns, rows_of
from liftwatch.analysis.totals import Enrolment
from liftwatch.analysis.trajectory import Tables
from liftwatch.storage.counting.clock import HOUR, as_microseconds
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state.experiments import Target
from liftwatch.storage.state.stored_looks import StoredLooks


class Span(NamedTuple):
    hours: range
    """From the first enrolment to the open look or to `end`. Empty without times."""
    days_to_end: float | None


def span_of(looks: StoredLooks) -> Span:
    since, as_of, (_, end) = looks.began, looks.as_of[-1].item(), looks.definition.span
    hours = range(0)
    if since and as_of:
        last = min(as_of, end or as_of)
        hours = range(as_microseconds(since) // HOUR, as_microseconds(last) // HOUR + 1)
    return Span(hours, (end - as_of) / timedelta(days=1) if end and as_of else None)


def with_ending(target: Target, looks: StoredLooks) -> Enrolment:
    """Marks the open look if `end` has passed and the windows have closed."""
    if (left := span_of(looks).days_to_end) is None:
        return looks.enrolment
    ended = np.zeros(len(looks.as_of), bool)
    # Where rows stop with the experiment, none will ever be dated past its end.
    ended[-1] = (left <= 0 and not looks.pending) or (left <= 1 and target.circumstances["overdue"])
    return replace(looks.enrolment, ended=ended)


def gather_facts(
    looks: StoredLooks,
    enrolment: Enrolment,
    tables: Tables,
    breakdown: Breakdown,
    segments: list[Columns],
    tally: Tally,
) -> Facts:
    definition, hours = looks.definition, span_of(looks).hours
    experiment, [look] = definition.experiment, rows_of(tables.looks, slice(-1, None))
    arms, trajectory = (
        rows_of(table, table["look"] == look["look"]) for table in (tables.arms, tables.trajectory)
    )
    look["segments"] = [row for table in segments for row in rows_of(table)]
    sources = {name: experiment.source_of(metric) for name, metric in experiment.metrics.items()}
    links = {name: definition.sources[source].through for name, source in sources.items()}
    return Facts(
        OpenLook(definition.name, definition.design, arms, trajectory, **look),
        Enrolment(*(None if each is None else each[-1:] for each in vars(enrolment).values())),  # type: ignore[arg-type]
        {name: totals[-1:] for name, totals in looks.totals.items()},
        {name: totals[-1:] for name, totals in looks.raw.items()},
        breakdown,
        dict([(None, experiment.source), *sources.items()]),
        tally,
        hours,
        _phases(definition, hours),
        {name: source for name, source in links.items() if source},
    )


def _phases(definition: Definition, hours: range) -> list[slice]:
    later = [as_microseconds(start) / HOUR - hours.start for start in definition.phase_starts[1:]]
    edges = np.clip([0, *later, len(hours)], 0, len(hours)).tolist()
    spans = [slice(math.ceil(start), math.floor(stop)) for start, stop in pairwise(edges)]
    return [span for span in spans if span.start < span.stop]
