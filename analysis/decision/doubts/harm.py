"""The arm to ship is clearly worse on another metric."""

from collections.abc import Iterator

from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.movement import clearly_worse
from liftwatch.analysis.wording.alerts import change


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


CHECKS = [other_metrics]
