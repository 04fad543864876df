"""The kinds of metric. Each is the module of its name, and `kind.py` says what it must provide."""

from importlib import import_module
from typing import TYPE_CHECKING

from liftwatch.analysis.metrics.scales import Amounts, Rates, SignedAmounts

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.kind import Metric

KINDS: dict[str, type[Amounts]] = {
    "conversion": Rates,
    "revenue": Amounts,
    "mean": SignedAmounts,
    "ratio": Amounts,
    "quantile": Amounts,
}
"""The scale of each `type` that the project file can give."""


def table_of(kind: str) -> "type[Metric]":
    """Its keys, and how it is counted."""
    table: type[Metric] = getattr(import_module(f"{__name__}.{kind}"), kind.capitalize())
    return table
