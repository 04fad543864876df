"""The kinds of metric. Each is one module, and `kind.py` says what it must provide."""

from liftwatch.analysis.metrics.conversion import Conversion
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.analysis.metrics.mean import Mean
from liftwatch.analysis.metrics.quantile import Quantile
from liftwatch.analysis.metrics.ratio import Ratio
from liftwatch.analysis.metrics.revenue import Revenue

KINDS: dict[str, type[Metric]] = {
    "conversion": Conversion,
    "revenue": Revenue,
    "mean": Mean,
    "ratio": Ratio,
    "quantile": Quantile,
}
"""By the `type` that the project file gives."""
