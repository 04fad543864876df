"""The arm to ship is clearly worse on another metric, or in a segment."""

from collections.abc import Iterator

from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.movement import clearly_worse, harmed_segments
from liftwatch.analysis.wording.alerts import change, harmed_segment


def other_metrics(facts: Facts) -> Iterator[Finding]:
    design, look = facts.design, facts.look
    arm = look.leader.arm
    for metric in design.watched:
        if look.leader.shrunk_prob > 0.5 and clearly_worse(design, row := look.row(metric, arm)):
            yield Finding(
                f"{arm} is clearly worse on {metric}: {change(look, row)}.",
                f"Weigh that against {design.primary}. To allow it, give {metric} a `guardrail`, "
                "or set guardrail = false.",
                metric,
                on_any_metric=True,
            )


def segments(facts: Facts) -> Iterator[Finding]:
    look, arm = facts.look, facts.look.leader.arm
    for row in harmed_segments(look, arm) if look.leader.shrunk_prob > 0.5 else []:
        remedy = (
            f"Mend {arm} for them, and set `start` to when that was done. Or ship it to the rest "
            "only: leave them out by `where`."
        )
        yield Finding(harmed_segment(look, row), remedy, row["metric"])


CHECKS = [other_metrics, segments]
