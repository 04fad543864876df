"""The outcomes that could not be read, by the arm of their unit where that can be told."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from liftwatch.analysis.decision.tally import Counts, Entries
from liftwatch.storage.counting.arrays import is_first
from liftwatch.storage.counting.by_unit.links import owners_of
from liftwatch.storage.counting.by_unit.units import enrol
from liftwatch.storage.counting.reading import subsets
from liftwatch.storage.counting.reading.events import read
from liftwatch.storage.counting.reading.reader import Job
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.events.columns import inherited


def set_aside_outcomes(space: Workspace, job: Job, sources: Collection[str]) -> Entries:
    """Of the metrics that read one of these `sources`."""
    definition, experiment = job.definition, job.definition.experiment
    names = [n for n in sources if experiment.metrics_of(n) and definition.sources[n].unit]
    if not names:
        return
    lost = [replace(job.sources[name], set_aside=True) for name in names]
    keys = [f"select {rows.node} as key from {rows.table} where {rows.present}" for rows in lost]
    own = subsets.narrowed(space, job.sources, keys)
    unread = {name: replace(own[name], set_aside=True) for name in names}
    events, lost_events = read(space, [(definition, own), (definition, unread)])
    units, _ = enrol(definition, events[experiment.source])
    for source, found in lost_events.items():
        owners = owners_of(definition, units, events, found)
        for name, metric in experiment.metrics_of(source).items():
            rows = found.matching(metric.where)
            rows = rows[found.passes(inherited(experiment, metric), rows, blanks=True)]
            unit = np.sort(owners.find(found.ids.number[rows])[1])
            yield ("unreadable", name, source), Counts.of(1, is_first(unit), cell=units.cell[unit])
