"""Outcomes miss their units because of how the ids are written."""

from collections.abc import Iterator

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.doubts.split import changes_of_split
from liftwatch.analysis.decision.doubts.weighing import p_of_equal_rates, would_matter
from liftwatch.analysis.totals import Floats

_KINDS_TRIED = 8


def near_matches(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        near, source = facts.by_arm("near_match", metric), facts.sources[metric]
        many = max(10, 0.05 * facts.by_arm("id_kind", metric).sum())
        if near.sum() >= many or (near.sum() >= 3 and would_matter(facts, metric, near)):
            yield Finding(
                f'{facts.total("near_match", metric):,} rows of source "{source}" match no unit, '
                "but would if letter case and leading zeros were ignored.",
                "Export the ids as text, spelled alike in every source.",
                metric,
                source,
            )


def kinds_of_id(facts: Facts) -> Iterator[Finding]:
    """As when one arm logs more people in, and only those can be joined to their outcomes."""
    if changes_of_split(facts):
        return  # ids change with time too
    sizes = facts.counts("id_kind").by_label()
    for kind in sorted(sizes, key=lambda kind: (sizes[kind], kind))[-_KINDS_TRIED:]:
        units = facts.by_arm("id_kind", None, kind)
        if p_of_equal_rates(units, facts.units) > 0.001:
            continue
        shares = units / np.maximum(facts.units, 1)
        excess = units - facts.units * units.sum() / facts.units.sum()
        for metric in facts.design.deciding:
            gap = _gap_within_arms(facts, metric, kind, units)
            if gap and would_matter(facts, metric, -gap * excess):
                yield Finding(
                    f'The arms differ in their kinds of id: those like "{kind}" are '
                    + " and ".join(
                        f"{wording.percent(shares[arm])} of {facts.design.arms[arm]}"
                        for arm in (int(shares.argmax()), int(shares.argmin()))
                    )
                    + f", and match far {'more' if gap > 0 else 'fewer'} outcomes than the rest.",
                    "Use an id that a unit has before its exposure and keeps, in every source.",
                    metric,
                    facts.sources[metric],
                )
                return


def _gap_within_arms(facts: Facts, metric: str, kind: str, units: Floats) -> float:
    """The kind's rate of outcomes less the other ids' (Mantel-Haenszel); zero unless clear."""
    n, converters = np.maximum(facts.units, 1), facts.by_arm("id_kind", metric)
    weights, rates = units * (n - units) / n, converters / n
    surplus = (facts.by_arm("id_kind", metric, kind) - units * rates).sum()
    is_clear = surplus**2 > 9 * (weights * rates * (1 - rates)).sum() > 0
    return float(surplus / weights.sum()) if is_clear else 0


CHECKS = [near_matches, kinds_of_id]
