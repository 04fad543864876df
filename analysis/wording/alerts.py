"""What each alert says: first what to do, then the numbers of the stored look. No numpy here."""

from collections.abc import Sequence
from datetime import timedelta

from liftwatch.analysis import wording
from liftwatch.analysis.decision.movement import change_in_words, has_moved
from liftwatch.analysis.decision.open_look import Doubt, OpenLook
from liftwatch.analysis.design import Design

_RISK_MEANS = "the drop it might cause, weighted by how likely that is"


def verdict(design: Design, look: OpenLook, replaces: Sequence[str]) -> str:
    """For every kind that announces a verdict."""
    kind, reason = look.look["verdict"], look.look["reason"]
    replaced = f"This replaces alert {wording.listed(replaces)}." if replaces else None
    if kind == "invalid":
        counts = look.arms_of(design.primary)
        sizes = [f"{arm} {wording.count(counts[arm]['n'])}" for arm in design.arms]
        counted = f"Units counted: {wording.listed(sizes)}."
        return _message(look, f"Do not act on these results. {reason}", counted, replaced)
    arm, allowed = look.leader(design.primary), wording.threshold(design.rule.max_risk)
    moved = [
        name
        for name in design.models
        if name not in design.deciding and has_moved(design, look.treatments_of(name)[arm])
    ]
    orphans = look.look["orphan_share"]
    return _message(
        look,
        f"Stop, and choose on other grounds. {reason}" if kind == "tie" else reason,
        *(_estimate(design, look, name, arm) for name in (*design.deciding, *moved)),
        None
        if kind == "hold"
        else f"A choice's expected loss is {_RISK_MEANS}; the rule allows {allowed}.",
        orphans
        and f"{wording.percent(orphans)} of the outcomes in {design.primary} matched no unit.",
        look.look["past_mismatch"],
        replaced,
    )


def harm(design: Design, look: OpenLook, metric: str, arm: str) -> str:
    row = look.treatments_of(metric)[arm]
    worse = wording.chance(1 - row["shrunk_prob"])
    loss = f"The expected loss of shipping it ({_RISK_MEANS}) is {wording.risk(row['shrunk_risk'])}"
    if metric in design.guardrails:
        loss += f"; the guardrail allows {wording.threshold(design.guardrails[metric])}"
    return _message(
        look,
        f"Consider stopping {arm}: it has a chance of {worse} to be worse than {design.arms[0]} "
        f"on {metric}.",
        _estimate(design, look, metric, arm),
        f"{loss}.",
        look.look["past_mismatch"],
    )


def retraction(
    design: Design, look: OpenLook, id: str, kind: str, arm: str | None, why: str
) -> str:
    claim = {
        "ship": f"ship {arm}",
        "keep_control": f"keep {arm or 'the control'}",
        "tie": "the arms are as good as equal",
        "hold": "do not act yet",
        "inconclusive": "time is up",
        "invalid": "do not act on the results",
        "harm": f"{arm} does harm",
    }[kind]
    if not look.look["units"]:
        why = "no unit is counted now. Check recent changes to the project file and its sources"
        return _message(look, f"Alert {id} ({claim}) no longer holds: {why}.")
    shown = arm if arm in design.arms[1:] else look.leader(design.primary)
    return _message(
        look,
        f"Alert {id} ({claim}) no longer holds: {why}.",
        _now(look),
        _estimate(design, look, design.primary, str(shown)),
        look.look["past_mismatch"],
    )


def stale(look: OpenLook, stale_for: timedelta) -> str:
    return _message(
        look,
        f"No new events have arrived for {wording.days(stale_for / timedelta(days=1))}. Check the "
        "export that feeds this experiment or, if it is over, run `liftwatch conclude`.",
        _now(look),
    )


def stale_source(look: OpenLook, doubts: Sequence[Doubt]) -> str:
    consequence = 'No new decision goes out until this is mended, or `accept` names "feed".'
    return _message(look, " ".join(doubt.text for doubt in doubts), consequence)


def _now(look: OpenLook) -> str:
    return f"The verdict is now {look.look['verdict']}. {look.look['reason']}"


def _estimate(design: Design, look: OpenLook, metric: str, arm: str) -> str:
    row = look.treatments_of(metric)[arm]
    what = "Difference" if row["shrunk_lift"] is None else "Lift"
    direction = " (lower is better)" if design.models[metric].better == "lower" else ""
    return f"{what} of {arm} in {metric}{direction}: {change_in_words(row)}."


def _message(look: OpenLook, headline: str, *lines: str | None) -> str:
    """No message keeps quiet about a doubt."""
    said = [f"{look.experiment}: {headline}", *filter(None, lines)]
    doubts = [
        f"{'Accepted doubt' if doubt.accepted else 'In doubt'} ({doubt.doubt}): {doubt.text}"
        for doubt in look.doubts
        if not any(doubt.text in line for line in said)
    ]
    as_of = look.look["as_of"]
    until = "" if as_of is None else f", as of {wording.moment(as_of)}"
    basis = f"Based on {wording.count(look.look['units'])} units{until}."
    return "\n".join([said[0], *doubts, *said[1:], basis])
