"""What each alert says: first what to do, then the numbers of the stored look. No numpy here."""

from collections.abc import Sequence
from datetime import timedelta

from liftwatch.analysis import wording
from liftwatch.analysis.design import Design
from liftwatch.analysis.open_look import OpenLook

_RISK_MEANS = "the drop it might cause, weighted by how likely that is"


def verdict(design: Design, look: OpenLook, replaces: Sequence[str]) -> str:
    """For `ship`, `keep_control`, `tie` and `invalid`."""
    kind = look.look["verdict"]
    replaced = f"This replaces alert {wording.listed(replaces)}." if replaces else None
    if kind == "invalid":
        action = f"Do not act on these results. {look.look['reason']}"
        counts = look.arms_of(design.primary)
        sizes = [f"{arm} {wording.count(counts[arm]['n'])}" for arm in design.arms]
        return _message(look, action, f"Units counted: {wording.listed(sizes)}.", replaced)
    arm = look.look["verdict_arm"] if kind == "ship" else look.best_treatment(design.primary)
    reason = look.look["reason"]
    allowed = wording.threshold(design.rule.max_risk)
    return _message(
        look,
        f"Stop, and choose on other grounds. {reason}" if kind == "tie" else reason,
        _estimate(design, look, design.primary, arm),
        *(
            _estimate(design, look, name, arm)
            for name in design.guardrails
            if name != design.primary
        ),
        f"A choice's expected loss is {_RISK_MEANS}; the rule allows {allowed}.",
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
        "invalid": "do not act on the results",
        "harm": f"{arm} does harm",
    }[kind]
    if not look.look["units"]:
        why = "no unit is counted now. Check recent changes to the project file and its sources"
        return _message(look, f"Alert {id} ({claim}) no longer holds: {why}.")
    shown = arm if arm in design.arms[1:] else look.best_treatment(design.primary)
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


def _now(look: OpenLook) -> str:
    return f"The verdict is now {look.look['verdict']}. {look.look['reason']}"


def _estimate(design: Design, look: OpenLook, metric: str, arm: str) -> str:
    """In the metric's own unit where a baseline near zero leaves the lift undefined."""
    row = look.treatments_of(metric)[arm]
    if row["shrunk_lift"] is not None:
        what, word, columns = "Lift", wording.lift, ("lift", "low", "high")
    else:
        what, word, columns = "Difference", wording.difference, ("diff", "diff_low", "diff_high")
    value, low, high = (row[f"shrunk_{column}"] for column in columns)
    naive = row[f"naive_{columns[0]}"]
    direction = " (lower is better)" if design.models[metric].better == "lower" else ""
    beside = "" if naive is None else f"; the naive figure is {word(naive)}"
    return (
        f"{what} of {arm} in {metric}{direction}: {word(value)} "
        f"(95% interval {wording.interval(low, high, word)}){beside}."
    )


def _message(look: OpenLook, headline: str, *lines: str | None) -> str:
    as_of = look.look["as_of"]
    until = "" if as_of is None else f", as of {as_of:%Y-%m-%d %H:%M} {as_of.tzname() or 'UTC'}"
    basis = f"Based on {wording.count(look.look['units'])} units{until}."
    return "\n".join(filter(None, (f"{look.experiment}: {headline}", *lines, basis)))
