"""The open look by segment, grouped as `status` and the report show it."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from liftwatch.analysis import wording
from liftwatch.analysis.decision.movement import harmed_segments
from liftwatch.analysis.decision.open_look import WEEK, OpenLook, Row


@dataclass(frozen=True)
class Segment:
    name: str
    units: int
    shrunk: list[float | None]
    """The lift and its interval's ends."""
    naive: float | None
    is_harmed: bool

    @property
    def lift(self) -> str:
        return wording.with_interval(*self.shrunk)  # type: ignore[arg-type]


def groups(look: OpenLook, metric: str) -> dict[str, list[Segment]]:
    """By a title for each column and treatment. One value alone would only repeat the whole."""
    found = {}
    for arm in look.design.arms[1:]:
        harmed = harmed_segments(look, arm)
        own = [row for row in look.segments if (row["metric"], row["arm"]) == (metric, arm)]
        for column, rows in groupby(own, itemgetter("segment")):
            segments = [_segment(row, row in harmed) for row in rows if row["units"]]
            if len(segments) > 1:
                found[f"{arm} by {'week of enrolment' if column == WEEK else column}"] = segments
    return found


def _segment(row: Row, is_harmed: bool) -> Segment:
    shrunk = [row[f"shrunk_{name}"] for name in ("lift", "low", "high")]
    return Segment(row["value"], row["units"], shrunk, row["naive_lift"], is_harmed)
