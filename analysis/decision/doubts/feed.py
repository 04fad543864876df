"""Rows are missing: a source has stopped, has a gap, or has files that do not count."""

from collections.abc import Iterator

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Fact, Facts, Finding
from liftwatch.analysis.decision.doubts.silences import DAY, WEEK, drop_in_one_arm, silences
from liftwatch.analysis.decision.doubts.split import changes_of_split
from liftwatch.analysis.decision.doubts.weighing import log_ratio
from liftwatch.analysis.totals import Floats

_LOAD_THEM = "Mend the export, and load the missing rows."
_IDS = "Check its unit ids."
_SLOW_START = 3 * DAY
"""An arm may take this long to show its first outcomes."""
_CLEAR = 5
"""A log likelihood ratio."""
_MISREAD: dict[Fact, tuple[str, str]] = {
    "unreadable_file": (
        "has unreadable rows in {}.",
        "Mend the file or the source's settings; the view `set_aside` lists the rows.",
    ),
    "foreign_text": (
        "could not hold {}, which is not UTF-8 and was read as Windows-1252.",
        'Set the source\'s `encoding`, such as "cp1251" or "shift_jis".',
    ),
    "twin_columns": ("has two columns named {}.", "Rename one, or withdraw the file."),
}


def refused_files(facts: Facts) -> Iterator[Finding]:
    for metric, source in facts.feeds:
        for problem, count in facts.counts("refused_file", None, source).by_label().items():
            files = "" if count == 1 else f"{count:,} files, such as "
            what = f'Source "{source}" could not load {files}{problem}'
            yield Finding(
                what, "Until it loads or is removed, rows may be missing.", metric, source
            )


def no_files(facts: Facts) -> Iterator[Finding]:
    for metric, source in facts.feeds:
        if facts.counts("no_file", None, source).labels and len(facts.hours) > _SLOW_START:
            yield Finding(f'Source "{source}" has no rows.', "Check its `path`.", metric, source)


def lost_columns(facts: Facts) -> Iterator[Finding]:
    for metric, source in facts.sources.items():
        for label in facts.labels("lost_column", metric):
            what = f'Source "{source}" has lost the column {label}, which reads as blank.'
            remedy = "Restore the column's name in that file, or withdraw the file."
            yield Finding(what, remedy, metric, source)


def misread_files(facts: Facts) -> Iterator[Finding]:
    for metric, source in facts.sources.items():
        for fact, (fault, remedy) in _MISREAD.items():
            for label in facts.labels(fact, metric)[:1]:
                what = f'Source "{source}" {fault.format(label)}'
                yield Finding(what, remedy, metric, source)


def stopped_outcomes(facts: Facts) -> Iterator[Finding]:
    enrolling = facts.enrolled_by_hour.sum(1)
    for metric in facts.differing("related", "orphan"):
        related, source = facts.by_hour("related", metric).sum(1), facts.sources[metric]
        of_units = related - facts.by_hour("orphan", metric).sum(1)
        links = facts.links.get(metric)
        unmatched = f'Check that the links of source "{links}" still arrive, and the ids in both.'
        for rows, fault, remedy in (
            (related, "has had almost no rows", _LOAD_THEM),
            (of_units, "has had almost no rows that match a unit", unmatched if links else _IDS),
        ):
            if spell := next(silences(rows, enrolling, facts.hours), None):
                what = (
                    f'Source "{source}" {fault} {_when(facts, spell)}, while units kept enrolling.'
                )
                yield Finding(what, remedy, metric, source)
                break


def stopped_links(facts: Facts) -> Iterator[Finding]:
    """Where links have times, this shows sooner than that their outcomes match no unit."""
    for metric, source in facts.links.items():
        rows, enrolling = facts.by_hour("rows", source=source).sum(1), facts.enrolled_by_hour.sum(1)
        is_log = source == facts.sources[None]
        if not is_log and (spell := next(silences(rows, enrolling, facts.hours), None)):
            what = f'Source "{source}" has had almost no links {_when(facts, spell)}'
            yield Finding(f"{what}, while units kept enrolling.", _LOAD_THEM, metric, source)


def stopped_exposures(facts: Facts) -> Iterator[Finding]:
    """The units that should have enrolled go on acting, and their outcomes match no unit."""
    rows, source = facts.by_hour("rows").sum(1), facts.sources[None]
    for metric in facts.design.deciding:
        orphans = facts.by_hour("orphan", metric).sum(1)
        matched = facts.by_hour("matched", metric).sum(1)
        for spell in silences(rows, orphans + matched, facts.hours):
            due = (orphans + matched / 2)[: spell.start].mean()
            if (
                spell.start >= DAY
                and orphans[spell].mean() >= 0.9 * due
                and orphans[spell].sum() >= 10
            ):
                what = (
                    f'Source "{source}" has had almost no exposures {_when(facts, spell)}, while '
                    "outcomes kept arriving."
                )
                yield Finding(what, f"{_LOAD_THEM} If enrolment is over, set `end`.", None, source)
                return


def stopped_in_one_arm(facts: Facts) -> Iterator[Finding]:
    enrolled = facts.enrolled_by_hour
    if not enrolled.any():
        return
    for arm, spell in _drops(facts, enrolled, to=0.02):
        if spell.start:
            source = facts.sources[None]
            what = f'Source "{source}" has had almost no exposures to {arm} {_when(facts, spell)}.'
            yield Finding(what, _LOAD_THEM, None, source)
    if changes_of_split(facts):
        return  # the outcomes follow the split, which is in doubt already
    # Once enrolment has ended, the arm that converts more slowly is alone in still doing so.
    enrolling = slice(np.flatnonzero(enrolled.sum(1))[-1] + 1)
    for metric in facts.differing("matched"):
        rows, source = facts.by_hour("matched", metric, "units"), facts.sources[metric]
        for arm, spell in _drops(facts, rows[enrolling], to=1 / 3):
            index = facts.design.arms.index(arm)
            own, joined = rows[:, index], enrolled[:, index]
            is_slow_start = not spell.start and spell.stop <= _SLOW_START and own.any()
            is_catching_up = facts.design.phases and _keeps_its_share(own, rows.sum(1) - own, spell)
            if not (is_slow_start or is_catching_up) and _has_fallen(own, joined, spell):
                what = (
                    f'Source "{source}" has had few or no rows for {arm} {_when(facts, spell)}, '
                    "unlike for the rest."
                )
                yield Finding(what, f"Check the tracking in {arm}. {_LOAD_THEM}", metric, source)


def _keeps_its_share(own: Floats, others: Floats, spell: slice) -> bool:
    """Of the week before. After a ramp it takes long to reach its new one, which is no fault."""
    week = slice(max(spell.start - WEEK, 0), spell.start)
    now, before = (np.array([own[span].sum(), others[span].sum()]) for span in (spell, week))
    is_lower = 2 * now[0] * before[1] < before[0] * now[1] and log_ratio(now, before) > _CLEAR
    return bool(spell.start and not is_lower)


def _has_fallen(rows: Floats, enrolled: Floats, spell: slice) -> bool:
    """For its own units. If not, this arm has lost no rows: another has gained some.

    From the start it must have had next to none, or any later rise would pass for a fault.
    """
    inside, joined, times = rows[spell].sum(), enrolled[spell].sum(), 2 if spell.start else 10
    return bool(times * inside * (enrolled.sum() - joined) <= (rows.sum() - inside) * joined)


def _drops(facts: Facts, rows: Floats, to: float) -> Iterator[tuple[str, slice]]:
    """Within each phase, since the arms' shares change between them."""
    for phase in facts.phases:
        joined = facts.enrolled_by_hour[phase].sum(0) if facts.design.phases else facts.units
        for arm, own, units in zip(facts.design.arms, rows[phase].T, joined, strict=True):
            others, share = rows[phase].sum(1) - own, units / max(joined.sum(), 1)
            if 0 < share < 1 and (spell := drop_in_one_arm(own, others, share, to)):
                yield arm, slice(phase.start + spell.start, phase.start + spell.stop)


def _when(facts: Facts, spell: slice) -> str:
    first, last = (wording.moment(facts.time_of(at)) for at in (spell.start, spell.stop))
    return (
        f"since about {first}"
        if spell.stop == len(facts.hours)
        else f"from about {first} to {last}"
    )


CHECKS = [
    refused_files,
    no_files,
    misread_files,
    lost_columns,
    stopped_links,
    stopped_outcomes,
    stopped_exposures,
    stopped_in_one_arm,
]
