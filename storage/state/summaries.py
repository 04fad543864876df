"""From what was counted to the looks' totals: each kind of metric sums up its own moments."""

from liftwatch.analysis.estimates.adjusted import Phase, adjust
from liftwatch.analysis.metrics import KINDS
from liftwatch.storage.counting.counted import Counted
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state.stored_looks import MetricLooks, StoredLooks


def looks_of(definition: Definition, counted: Counted) -> StoredLooks:
    metrics = {}
    for name, metric in definition.experiment.metrics.items():
        own = counted.metrics[name]
        whole = metric.summarise(own.whole)
        phases = [
            Phase(whole if moments is own.whole else metric.summarise(moments), covariates)
            for moments, covariates in own.phases
        ]
        adjusted = adjust(KINDS[metric.type], whole.totals, phases)
        shown = {"n": own.whole.n, "total": whole.total, "mean": whole.mean, "cap": own.cap}
        metrics[name] = MetricLooks(whole.totals, adjusted, shown)
    return StoredLooks(
        definition,
        counted.first_look,
        counted.as_of,
        counted.since,
        counted.by_phase,
        counted.in_several_arms,
        metrics,
    )
