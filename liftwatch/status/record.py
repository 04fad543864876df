"""An experiment's status as plain data, for `--json` and for Python."""

from typing import Any

from liftwatch.analysis.decision.open_look import Row
from liftwatch.status.health import warnings
from liftwatch.storage.results.overview import Overview


def record(overview: Overview) -> dict[str, Any]:
    """Its row of `experiments`, with its open look, alerts and health nested in it."""
    return {
        **_without(overview.experiment, "settings"),
        "standing_alerts": [_without(alert, "standing") for alert in overview.standing_alerts],
        "metrics": [_metric(overview, metric) for metric in overview.metrics],
        "doubts": overview.doubts,
        "segments": overview.segments,
        "warnings": [
            {"reason": each.reason, "text": each.text, "examples": each.examples}
            for each in warnings(overview)
        ],
        "health": overview.health,
        "last_run_at": overview.last_run_at,
    }


def _metric(overview: Overview, metric: str) -> dict[str, Any]:
    model = overview.design.models[metric]
    return {
        "metric": metric,
        "type": model.type,
        "better": model.better,
        "guardrail": overview.design.guardrails.get(metric),
        "arms": [_without(row.columns, "metric") for row in overview.look.rows(metric)],
    }


def _without(row: Row, key: str) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name != key}
