"""Rows that do not count differ between the arms, by enough to change the decision."""

from collections.abc import Iterator

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Fact, Facts, Finding
from liftwatch.analysis.decision.doubts.weighing import p_of_equal_rates, would_matter
from liftwatch.analysis.totals import Floats

_LOST: dict[Fact, tuple[str, str]] = {
    "unreadable": ("that are set aside", "The view `set_aside` lists them: mend those rows."),
    "blank_value": (
        "with a blank value",
        "Fill in the values, or leave those rows out by `where`.",
    ),
}


def before_exposure(facts: Facts) -> Iterator[Finding]:
    """No arm can change what came before it: either the times or the arms' units are off."""
    for metric in facts.metrics:
        for label, when in (("day", "in the day before"), ("ever", "from before")):
            units = facts.by_arm("before_exposure", metric, label)
            if p_of_equal_rates(units, facts.units) > 0.002:
                continue
            excess = units - facts.units * (units / np.maximum(facts.units, 1)).min()
            if would_matter(facts, metric, excess) or would_matter(facts, metric, -excess):
                yield Finding(
                    f'The arms differ in their rows of source "{facts.sources[metric]}" {when} '
                    f"exposure, which do not count ({_in_each_arm(facts, units)}).",
                    "Check that all arms log the exposure at the same step, and each source's "
                    "`timezone`.",
                    metric,
                    facts.sources[metric],
                )
                break


def lost_rows(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        for fact, (which, remedy) in _LOST.items():
            units, source = facts.by_arm(fact, metric), facts.sources[metric]
            # In a table with a row for every unit, a blank only says that nothing happened.
            having = units.sum() + facts.by_arm("id_kind", metric).sum()
            if fact == "blank_value" and having > 0.9 * facts.units.sum():
                continue
            lost = _as_converters(facts, metric, facts.by_arm(fact, metric, measure="rows"))
            if p_of_equal_rates(units, facts.units) < 0.01 and would_matter(facts, metric, lost):
                what = f'The arms differ in their rows of source "{source}" {which}'
                yield Finding(f"{what} ({_in_each_arm(facts, units)}).", remedy, metric, source)


def broken_rows(facts: Facts) -> Iterator[Finding]:
    """Nothing tells their arm, so they may all belong to one."""
    for metric in facts.metrics:
        broken, source = facts.total("broken", metric), facts.sources[metric]
        related = facts.total("related", metric)
        if broken < max(5, 0.01 * related):
            continue
        rows = broken * facts.total("matched", metric) / max(related, 1)
        lost = _as_converters(facts, metric, rows * np.eye(len(facts.units)))
        if any(would_matter(facts, metric, in_one_arm) for in_one_arm in lost):
            what = f'Source "{source}" has {broken:,} rows too broken to tell their unit or arm.'
            yield Finding(what, _LOST["unreadable"][1], metric, source)


def _as_converters(facts: Facts, metric: str, rows: Floats) -> Floats:
    counted = facts.total("id_kind", metric)
    return rows * facts.total("id_kind", metric, "units") / counted if counted else rows


def _in_each_arm(facts: Facts, units: Floats) -> str:
    rates = units / np.maximum(facts.units, 1)
    weighted = ", with the phases weighted" * bool(facts.design.phases)
    arms = " against ".join(
        f"{wording.count(units[arm])} of {wording.count(facts.units[arm])} units in "
        f"{facts.design.arms[arm]}"
        for arm in (int(rates.argmax()), int(rates.argmin()))
    )
    return arms + weighted


CHECKS = [before_exposure, lost_rows, broken_rows]
