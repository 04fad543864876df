"""What each alert says: first what to do, then the numbers of the stored look. No numpy here."""

from collections.abc import Sequence
from datetime import timedelta

from liftwatch.analysis import wording
from liftwatch.analysis.decision.alert_kinds import ALERT_KINDS
from liftwatch.analysis.decision.movement import has_moved
from liftwatch.analysis.decision.open_look import ArmRow, Doubt, OpenLook, Row
from liftwatch.analysis.design import Design

STALE_REMEDY = (
    "Check the export that feeds this experiment or, if it is over, run `liftwatch conclude`."
)
_RISK_MEANS = "the drop it might cause, weighted by how likely that is"


def verdict(look: OpenLook, replaces: Sequence[str]) -> str:
    """For every kind that announces a verdict."""
    design, kind = look.design, look.verdict
    replaced = f"This replaces alert {wording.listed(replaces)}." if replaces else None
    if kind == "invalid":
        sizes = [f"{row.arm} {wording.count(row.n)}" for row in look.rows(design.primary)]
        return _message(look, reason(look), f"Units counted: {wording.listed(sizes)}.", replaced)
    rows = {name: look.row(name, look.leader.arm) for name in (*design.deciding, *design.models)}
    allowed, orphans = wording.threshold(design.rule.max_risk), wording.percent(look.orphan_share)
    return _message(
        look,
        f"Stop, and choose on other grounds. {look.reason}" if kind == "tie" else look.reason,
        *(
            _estimate(look, row)
            for name, row in rows.items()
            if name in design.deciding or has_moved(design, row)
        ),
        None
        if kind == "hold"
        else f"A choice's expected loss is {_RISK_MEANS}; the rule allows {allowed}.",
        f"{orphans} of the outcomes in {design.primary} matched no unit."
        if look.orphan_share
        else None,
        look.past_mismatch,
        replaced,
        told=look.doubts_in_reason,
    )


def harm(look: OpenLook, row: ArmRow) -> str:
    design, worse = look.design, wording.chance(1 - row.shrunk_prob)
    loss = f"The expected loss of shipping it ({_RISK_MEANS}) is {wording.risk(row.shrunk_risk)}"
    if row.metric in design.guardrails:
        loss += f"; the guardrail allows {wording.threshold(design.guardrails[row.metric])}"
    headline = (
        f"Consider stopping {row.arm}: it has a chance of {worse} to be worse than "
        f"{design.arms[0]} on {row.metric}."
    )
    return _message(look, headline, _estimate(look, row), f"{loss}.", look.past_mismatch)


def segment_harm(look: OpenLook, segment: Row) -> str:
    whole = look.row(segment["metric"], segment["arm"])
    return _message(
        look,
        f"{harmed_segment(look, segment)} Check how {segment['arm']} works for them.",
        f"All units together: {_estimate(look, whole)}",
        told=[d for d in look.doubts if (d.doubt, d.metric) == ("harm", segment["metric"])],
    )


def harmed_segment(look: OpenLook, segment: Row) -> str:
    lift = wording.with_interval(*(segment[f"shrunk_{name}"] for name in ("lift", "low", "high")))
    return (
        f"In one segment only, the {wording.percent(segment['units'] / look.units)} of units whose "
        f'{segment["segment"]} is "{segment["value"]}", {segment["arm"]} is clearly worse on '
        f"{segment['metric']}: {lift}."
    )


def retraction(look: OpenLook, id: str, kind: str, arm: str | None, why: str) -> str:
    design = look.design
    ended = f"Alert {id} ({ALERT_KINDS[kind].claim.format(arm=arm or 'the control')})"
    if not look.units:
        why = "no unit is counted now. Check recent changes to the project file and its sources"
        return _message(look, f"{ended} no longer holds: {why}.")
    shown = look.row(design.primary, arm) if arm and arm in design.arms[1:] else look.leader
    lines = (_now(look), _estimate(look, shown), look.past_mismatch)
    return _message(look, f"{ended} no longer holds: {why}.", *lines, told=look.doubts_in_reason)


def stale(look: OpenLook, stale_for: timedelta) -> str:
    silence = f"No new events have arrived for {wording.days(stale_for / timedelta(days=1))}."
    return _message(look, f"{silence} {STALE_REMEDY}", _now(look), told=look.doubts_in_reason)


def stale_source(look: OpenLook, doubts: Sequence[Doubt]) -> str:
    consequence = 'No new decision goes out until this is mended, or `accept` names "feed".'
    return _message(look, " ".join(doubt.text for doubt in doubts), consequence, told=doubts)


def title(kind: str, arm: str | None) -> str:
    """Of an alert or a verdict."""
    template = ALERT_KINDS[kind].title if kind in ALERT_KINDS else kind.capitalize()
    return template.format(arm=arm or "control")


def reason(look: OpenLook) -> str:
    return "Do not act on these results. " * (look.verdict == "invalid") + look.reason


def direction(design: Design, metric: str) -> str:
    return " (lower is better)" if design.models[metric].better == "lower" else ""


def change(look: OpenLook, row: ArmRow) -> str:
    effect = look.effect(row)
    has_naive = effect.numbers("naive")[0] is not None
    naive = "the naive figure" + ", which ignores the phases," * bool(look.design.phases)
    beside = f"; {naive} is {effect.value('naive')}" if has_naive else ""
    return f"{effect.value('shrunk')} (95% interval {effect.interval('shrunk')}){beside}"


def _now(look: OpenLook) -> str:
    return f"The verdict is now {look.verdict}. {look.reason}"


def _estimate(look: OpenLook, row: ArmRow) -> str:
    what = "Lift" if look.is_relative(row.metric) else "Difference"
    metric = row.metric + direction(look.design, row.metric)
    return f"{what} of {row.arm} in {metric}: {change(look, row)}."


def _message(look: OpenLook, headline: str, *lines: str | None, told: Sequence[Doubt] = ()) -> str:
    """No message keeps quiet about a doubt. Those that are `told` stand in its lines already."""
    doubts = [
        f"{'Accepted doubt' if doubt.accepted else 'In doubt'} ({doubt.doubt}): {doubt.text}"
        for doubt in look.doubts
        if doubt not in told
    ]
    until = "" if look.as_of is None else f", as of {wording.moment(look.as_of)}"
    basis = f"Based on {wording.count(look.units)} units{until}."
    return "\n".join([f"{look.experiment}: {headline}", *doubts, *filter(None, lines), basis])
