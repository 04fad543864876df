"""What the shipped treatments add up to. No numpy: the report reads this too."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_COLUMNS = {"lift": ("lift", "low", "high"), "diff": ("diff", "diff_low", "diff_high")}


@dataclass(frozen=True)
class Impact:
    """Of one metric. Each sum has its value and its 95% interval, or is None where undefined."""

    metric: str
    experiments: int
    shrunk_lift: list[float] | None
    naive_lift: list[float] | None
    shrunk_diff: list[float] | None
    naive_diff: list[float] | None


def impacts(shipped: Iterable[Mapping[str, Any]]) -> list[Impact]:
    """From each shipped arm's rows of `trajectory` at its last look. Metrics match by name."""
    by_metric: dict[str, list[Mapping[str, Any]]] = {}
    for row in shipped:
        by_metric.setdefault(row["metric"], []).append(row)
    return [
        Impact(
            metric,
            len(rows),
            **{
                f"{estimate}_{size}": _sum([[r[f"{estimate}_{c}"] for c in columns] for r in rows])
                for estimate in ("shrunk", "naive")
                for size, columns in _COLUMNS.items()
            },
        )
        for metric, rows in sorted(by_metric.items())
    ]


def _sum(estimates: Sequence[Sequence[Any]]) -> list[float] | None:
    """The experiments are independent, so the variances that their intervals imply add up."""
    if any(None in each for each in estimates):
        return None
    total = math.fsum(value for value, _, _ in estimates)
    reach = math.hypot(*((high - low) / 2 for _, low, high in estimates))
    return [total, total - reach, total + reach]
