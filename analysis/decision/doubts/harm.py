"""The arm to ship is clearly worse on another metric."""

from collections.abc import Iterator

from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.movement import change_in_words, clearly_worse


def other_metrics(facts: Facts) -> Iterator[Finding]:
    design, look = facts.design, facts.look
    arm = look.leader(design.primary)
    if (look.treatments_of(design.primary)[arm]["shrunk_prob"] or 0) <= 0.5:
        return
    for metric in design.watched:
        if clearly_worse(design, row := look.treatments_of(metric)[arm]):
            yield Finding(
                f"{arm} is clearly worse on {metric}: {change_in_words(row)}.",
                f"Weigh that against {design.primary}. To allow it, give {metric} a `guardrail`, "
                "or set guardrail = false.",
                metric,
                on_any_metric=True,
            )


CHECKS = [other_metrics]
