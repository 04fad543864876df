"""When a watched metric or a segment has clearly moved. No numpy: alerts read this too."""

from liftwatch.analysis.decision.open_look import WEEK, ArmRow, OpenLook, Row
from liftwatch.analysis.design import Design

HARMED = 0.95
"""The chance at which a segment counts as harmed."""
_LIKELY = 0.05
_FALSE_ALARMS = 0.01
"""At one look, shared among all the watched metrics."""


def clearly_worse(design: Design, row: ArmRow, margin: float = 1) -> bool:
    """A larger `margin` takes less to be clear.

    The data alone must say so. The prior must agree unless they are overwhelming, since the
    metrics are looked at again and again.
    """
    level = margin * _FALSE_ALARMS / max(len(design.watched), 2)
    return (
        row.adjusted_prob <= level
        and row.adjusted_risk > design.rule.max_risk / margin
        and (row.shrunk_prob <= margin * _LIKELY or row.adjusted_prob <= level / 100)
    )


def has_moved(design: Design, row: ArmRow) -> bool:
    return min(row.shrunk_prob, 1 - row.shrunk_prob) <= _LIKELY or clearly_worse(design, row)


def harmed_segments(look: OpenLook, arm: str, chance: float = HARMED) -> list[Row]:
    """On the deciding metrics, the worst first. Weeks are left to the `fading` doubt."""
    harmed = [
        row
        for row in look.segments
        if row["arm"] == arm and row["metric"] in look.design.deciding and row["segment"] != WEEK
        if (row["harmed"] or 0) >= chance
    ]
    return sorted(harmed, key=lambda row: (-round(row["harmed"], 3), -row["units"], row["value"]))
