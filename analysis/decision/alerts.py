"""Which alerts the open look raises and ends. No numpy: this runs even when nothing is new.

An alert is raised at a threshold and ends only well beyond it, so none flaps.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import date, timedelta
from typing import Any

from liftwatch.analysis import wording
from liftwatch.analysis.decision.alert_kinds import VERDICT_KINDS
from liftwatch.analysis.decision.movement import clearly_worse, harmed_segments
from liftwatch.analysis.decision.open_look import DECISIONS, ArmRow, OpenLook, Row
from liftwatch.analysis.decision.validity import MISMATCH_P, SEVERAL_ARMS_SHARE
from liftwatch.analysis.design import Design
from liftwatch.analysis.wording import alerts as messages

MISMATCH_CLEARED_P = 0.01
MAX_DOUBT = 0.2
"""Harm, or a better arm, must be clear even under a `min_chance` that a coin toss meets."""
_STILL_HARMED = 0.5


@dataclass(frozen=True)
class Standing:
    """An earlier alert that has not ended."""

    id: str
    kind: str
    arm: str | None
    evidence: Mapping[str, Any]


@dataclass(frozen=True)
class Draft:
    """A new alert. `ends` holds the ids of those that it supersedes or retracts."""

    kind: str
    arm: str | None
    message: str
    evidence: dict[str, Any]
    ends: tuple[str, ...] = ()
    stands: bool = True


def review(
    look: OpenLook, standing: Sequence[Standing], stale_for: timedelta | None
) -> tuple[list[Draft], list[str]]:
    """The new alerts in order, and the ids of standing ones that end without a word."""
    verdicts = [alert for alert in standing if alert.kind in VERDICT_KINDS]
    harms = [alert for alert in standing if alert.kind == "harm"]
    stale = {alert.evidence.get("source"): alert.id for alert in standing if alert.kind == "stale"}
    distrusted = any(alert.kind == "invalid" and not _why_ended(look, alert) for alert in verdicts)
    drafts = [] if distrusted else _review_verdict(look, verdicts)
    drafts += _retractions(look, harms)
    if not distrusted and look.verdict not in ("invalid", "collecting"):
        drafts += _new_harms(look, harms)
    silent = dict(_silences(look, stale_for))
    drafts += [draft for source, draft in silent.items() if source not in stale]
    return drafts, [id for source, id in stale.items() if source not in silent]


def _silences(look: OpenLook, stale_for: timedelta | None) -> Iterator[tuple[str | None, Draft]]:
    """The `stale` alerts that should stand: for each source in doubt, and None for them all."""
    feeds = [doubt for doubt in look.holding if doubt.doubt == "feed"]
    for source in dict.fromkeys(doubt.source for doubt in feeds):
        message = messages.stale_source(look, [doubt for doubt in feeds if doubt.source == source])
        yield source, Draft("stale", None, message, _evidence(look, source=source))
    if stale_for is not None:
        evidence = _evidence(look, stale_seconds=stale_for.total_seconds())
        yield None, Draft("stale", None, messages.stale(look, stale_for), evidence)


def _review_verdict(look: OpenLook, standing: Sequence[Standing]) -> list[Draft]:
    if look.verdict not in VERDICT_KINDS:
        return _retractions(look, standing)
    if not all(_gives_way(look, alert) for alert in standing):
        return []
    ends = tuple(alert.id for alert in standing)
    message = messages.verdict(look, replaces=ends)
    return [Draft(look.verdict, look.verdict_arm, message, _evidence(look), ends)]


def _gives_way(look: OpenLook, alert: Standing) -> bool:
    """Whether the look's verdict supersedes `alert`.

    Faulty enrolment overrides anything, and a winner overrides a tie. The other way round, and
    between two winners, the old alert must have ended, or they would alternate.
    """
    kind, arm = look.verdict, look.verdict_arm
    if kind == "invalid":
        return True
    if kind == alert.kind == "hold":
        told = _doubts_of(alert)
        return arm != alert.arm or any((d.doubt, d.metric) not in told for d in look.holding)
    if kind == alert.kind and (arm == alert.arm or kind == "inconclusive"):
        return False
    if alert.kind == "inconclusive" or (alert.kind, kind) == ("hold", "inconclusive"):
        return True
    if alert.kind == "tie" and (kind in DECISIONS or (kind == "hold" and arm)):
        return True
    return bool(_why_ended(look, alert))


def _doubts_of(alert: Standing) -> set[tuple[str, str | None]]:
    doubts = alert.evidence["doubts"]
    return {(doubt["doubt"], doubt["metric"]) for doubt in doubts if not doubt["accepted"]}


def _retractions(look: OpenLook, standing: Sequence[Standing]) -> list[Draft]:
    return [
        Draft(
            "retracted",
            alert.arm,
            messages.retraction(look, alert.id, alert.kind, alert.arm, why),
            _evidence(look, retracts=alert.id, retracted_kind=alert.kind),
            ends=(alert.id,),
            stands=False,
        )
        for alert in standing
        if (why := _why_ended(look, alert))
    ]


def _new_harms(look: OpenLook, standing: Sequence[Standing]) -> Iterator[Draft]:
    design = look.design
    known = {(_harmed_metric(design, a), a.arm, *a.evidence.get("segment", ())) for a in standing}
    # `keep_control` names the other metrics itself, and speaks for a lone treatment's primary one.
    keeps_control = look.verdict != "inconclusive" and look.verdict_arm == design.arms[0]
    for metric in [*_tolerated_risks(design), *([] if keeps_control else design.watched)]:
        for row in look.treatments(metric):
            if (metric, row.arm) not in known and _harms(design, row):
                evidence = _evidence(look, metric=metric)
                yield Draft("harm", row.arm, messages.harm(look, row), evidence)
    for arm in [] if keeps_control else design.arms[1:]:
        for part in harmed_segments(look, arm):
            metric, segment = part["metric"], [part["segment"], part["value"]]
            if (metric, arm, *segment) not in known:
                evidence = _evidence(look, metric=metric, segment=segment)
                yield Draft("harm", arm, messages.segment_harm(look, part), evidence)


def _tolerated_risks(design: Design) -> dict[str, float]:
    return {**design.guardrails, **({design.primary: 0.0} if len(design.arms) > 2 else {})}


def _harms(design: Design, row: ArmRow, margin: float = 1) -> bool:
    if row.metric in design.watched:
        return clearly_worse(design, row)
    is_likely = row.shrunk_prob <= _doubt(design) or _on_its_data(design, row)
    return is_likely and row.guardrail_risk > margin * _tolerated_risks(design)[row.metric]


def _on_its_data(design: Design, row: ArmRow, margin: float = 1) -> bool:
    """Whether it is clearly worse. On the primary metric, only the shrunk estimate speaks."""
    return row.metric != design.primary and clearly_worse(design, row, margin)


def _doubt(design: Design) -> float:
    return min(1 - design.rule.min_chance, MAX_DOUBT)


def _harmed_metric(design: Design, alert: Standing) -> str:
    return str(alert.evidence.get("metric", design.primary))


def _why_ended(look: OpenLook, alert: Standing) -> str | None:
    """What has clearly moved away from a standing alert, or None while it holds."""
    design = look.design
    if alert.kind == "invalid":
        return _why_valid(look, alert)
    if alert.kind == "inconclusive":
        return "it has more time now" if look.verdict in ("continue", "collecting") else None
    if alert.kind == "hold":
        return _why_not_held(look, alert)
    if alert.kind in ("ship", "harm") and alert.arm not in design.arms[1:]:
        return f"{alert.arm} is no longer a treatment of this experiment"
    if alert.kind == "keep_control" and alert.arm not in (None, design.arms[0]):
        return f"{alert.arm} is no longer the control"
    if segment := alert.evidence.get("segment"):
        still = harmed_segments(look, str(alert.arm), _STILL_HARMED)
        if [alert.evidence["metric"], *segment] in [
            [row["metric"], row["segment"], row["value"]] for row in still
        ]:
            return None
        is_counted = any([row["segment"], row["value"]] == segment for row in look.segments)
        why = "no longer seem harmed" if is_counted else "are no longer counted apart"
        return f'the units whose {segment[0]} is "{segment[1]}" {why}'
    if alert.kind == "harm":
        return _why_harmless(look, _harmed_metric(design, alert), str(alert.arm))
    # Rows that stop arriving take nothing from those that the decision rested on.
    for doubt in look.holding:
        if doubt.doubt != "feed" and (doubt.doubt != "harm" or alert.kind == "ship"):
            return "it is now in doubt"
    if any(math.isnan(row.regret) for row in look.rows(design.primary)):
        return f"{design.primary} has no estimate now"
    if alert.kind == "ship":
        return _why_not_ship(look, str(alert.arm))
    return _why_no_tie(look) if alert.kind == "tie" else _why_not_keep(look)


def _why_valid(look: OpenLook, alert: Standing) -> str | None:
    """Only the faults that raised the alert hold it up."""
    had_mismatch = alert.evidence.get("srm_p", 0) < MISMATCH_P
    had_several = alert.evidence.get("several_arms_share", 1) > SEVERAL_ARMS_SHARE
    if had_mismatch and look.srm_p <= MISMATCH_CLEARED_P:
        return None
    if had_several and look.several_arms_share > SEVERAL_ARMS_SHARE / 2:
        return None
    if had_mismatch:
        return "the arms' shares of the units now fit the plan"
    return f"only {wording.percent(look.several_arms_share)} of the units are now in several arms"


def _why_not_held(look: OpenLook, alert: Standing) -> str | None:
    design, arm = look.design, look.leader.arm
    harmed = [name for name in design.watched if clearly_worse(design, look.row(name, arm), 3)]
    harmed += [row["metric"] for row in harmed_segments(look, arm, _STILL_HARMED)]
    lingers = (
        "harm" not in design.accepted
        and arm == alert.arm
        and any(("harm", metric) in _doubts_of(alert) for metric in harmed)
    )
    return None if look.holding or lingers else "nothing is in doubt now"


def _why_harmless(look: OpenLook, metric: str, arm: str) -> str | None:
    design = look.design
    if metric not in (*_tolerated_risks(design), *design.watched):
        return f"{metric} is no longer watched for harm"
    row = look.row(metric, arm)
    if math.isnan(prob := row.shrunk_prob):
        return f"{metric} has no estimate now"
    if prob > 2 * _doubt(design) and not _on_its_data(design, row, margin=3):
        return f"{arm} now has a chance of {wording.chance(prob)} to be better on {metric}"
    return None


def _why_not_ship(look: OpenLook, arm: str) -> str | None:
    design, row = look.design, look.row(look.design.primary, arm)
    if row.shrunk_risk > 2 * design.rule.max_risk:
        return f"the expected loss of shipping it has risen to {wording.risk(row.shrunk_risk)}"
    if 1 - row.shrunk_prob > 2 * (1 - design.rule.min_chance):
        return f"its chance to be better has fallen to {wording.chance(row.shrunk_prob)}"
    for other in look.rows(design.primary):
        is_best = other.prob_best >= 1 - _doubt(design)
        if is_best and other.arm != arm and not _held_back(look, other.arm):
            return f"{other.arm} now has a chance of {wording.chance(other.prob_best)} to be best"
    for metric in design.guardrails:
        if _harms(design, look.row(metric, arm), margin=2):
            return f"it clearly harms the guardrail {metric}"
    return None


def _held_back(look: OpenLook, arm: str) -> bool:
    """A best arm that a guardrail blocks is no reason to give up the second best."""
    guardrails = look.design.guardrails.items()
    return any(look.row(metric, arm).guardrail_risk > most for metric, most in guardrails)


def _why_not_keep(look: OpenLook) -> str | None:
    control, *treatments = look.rows(look.design.primary)
    if control.regret > 2 * look.design.rule.max_risk:
        return f"the expected loss of keeping it has risen to {wording.risk(control.regret)}"
    for row in treatments:
        if row.shrunk_prob > 2 * (1 - look.design.rule.min_chance):
            return f"{row.arm} now has a chance of {wording.chance(row.shrunk_prob)} to be better"
    return None


def _why_no_tie(look: OpenLook) -> str | None:
    for row in (look.rows(look.design.primary)[0], look.leader):
        if (loss := row.regret) > look.design.rule.max_risk:
            return f"the expected loss of choosing {row.arm} has risen to {wording.risk(loss)}"
    return None


def _evidence(look: OpenLook, **particulars: object) -> dict[str, Any]:
    """The whole look and the rule, since a later run may restate both."""
    whole = {field.name: getattr(look, field.name) for field in fields(look)}
    del whole["experiment"], whole["design"]
    return {
        **_json_safe(whole),
        "several_arms_share": look.several_arms_share,
        "metric": look.design.primary,
        "rule": _json_safe(asdict(look.design.rule)),
        "guardrails": dict(look.design.guardrails),
        "doubts": [doubt._asdict() for doubt in look.doubts],
        "segments": [
            _json_safe(row) for row in look.segments if (row["harmed"] or 0) >= _STILL_HARMED
        ],
        "arms": [_json_safe(row) for row in look.arms],
        "trajectory": [_json_safe(row) for row in look.trajectory],
        **particulars,
    }


def _json_safe(row: Row) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, timedelta):
            return value.total_seconds()
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return {name: plain(value) for name, value in row.items()}
