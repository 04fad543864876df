"""The treatments that were shipped, read back from the published results."""

from datetime import datetime

from liftwatch.analysis.decision.impact import Impact, impacts
from liftwatch.storage.results.query import Results


def read_impacts(results: Results, since: datetime | None = None) -> list[Impact]:
    """Of the experiments that were concluded from `since` on."""
    shipped = {
        (row["experiment"], row["shipped"])
        for row in results.experiments()
        if row.get("shipped") and row["concluded_at"] >= (since or datetime.min)
    }
    rows = results.rows("from latest") if shipped else []
    return impacts(row for row in rows if (row["experiment"], row["arm"]) in shipped)
