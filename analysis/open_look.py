"""The stored rows of an experiment's open look, as alerts read them. No numpy here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Row = Mapping[str, Any]

AlertKind = Literal[
    "ship", "keep_control", "tie", "hold", "inconclusive", "invalid", "harm", "stale", "retracted"
]
DoubtName = Literal["feed", "harm", "split", "lopsided", "unmatched", "impossible", "ambiguous"]


@dataclass(frozen=True)
class OpenLook:
    """Rows of `looks`, `arms` and `trajectory`.

    `look` also has `as_of`, `in_several_arms` (a count) and `past_mismatch` (a sentence or None).
    """

    experiment: str
    look: Row
    arms: Sequence[Row]
    trajectory: Sequence[Row]

    @property
    def several_arms_share(self) -> float:
        return float(self.look["in_several_arms"] / max(self.look["units"], 1))

    def arms_of(self, metric: str) -> dict[str, Row]:
        """By arm, control included."""
        return {row["arm"]: row for row in self.arms if row["metric"] == metric}

    def treatments_of(self, metric: str) -> dict[str, Row]:
        return {row["arm"]: row for row in self.trajectory if row["metric"] == metric}

    def best_treatment(self, metric: str) -> str:
        """The one of least regret; the first where none has any."""
        arms = self.arms_of(metric)
        return min(self.treatments_of(metric), key=lambda arm: arms[arm]["regret"] or 0)
