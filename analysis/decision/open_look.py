"""The stored rows of an experiment's open look, as alerts read them. No numpy here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from liftwatch.analysis.decision.doubts import DoubtName

Row = Mapping[str, Any]

AlertKind = Literal[
    "ship", "keep_control", "tie", "hold", "inconclusive", "invalid", "harm", "stale", "retracted"
]


DECISIONS = ("ship", "keep_control", "tie")


class Doubt(NamedTuple):
    """A row of `doubts`."""

    doubt: DoubtName
    metric: str | None
    source: str | None
    accepted: bool
    text: str


@dataclass(frozen=True)
class OpenLook:
    """Rows of `looks`, `arms` and `trajectory`.

    For alerts, `look` also has `as_of`, `in_several_arms` (a count), `past_mismatch` (a sentence
    or None) and `orphan_share` (of the primary metric's outcomes, or None).
    """

    experiment: str
    look: Row
    arms: Sequence[Row]
    trajectory: Sequence[Row]
    doubts: Sequence[Doubt] = ()

    @property
    def holding(self) -> list[Doubt]:
        return [doubt for doubt in self.doubts if not doubt.accepted]

    @property
    def several_arms_share(self) -> float:
        return float(self.look["in_several_arms"] / max(self.look["units"], 1))

    def arms_of(self, metric: str) -> dict[str, Row]:
        """By arm, control included."""
        return {row["arm"]: row for row in self.arms if row["metric"] == metric}

    def treatments_of(self, metric: str) -> dict[str, Row]:
        return {row["arm"]: row for row in self.trajectory if row["metric"] == metric}

    def leader(self, metric: str) -> str:
        """The treatment that the verdict names, or else the first of those with least regret."""
        arms, named = self.arms_of(metric), self.look["verdict_arm"]
        return min(
            self.treatments_of(metric), key=lambda arm: (arm != named, arms[arm]["regret"] or 0)
        )
