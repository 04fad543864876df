"""An experiment's verdict, outlook and estimates in words, for the terminal and the report."""

from collections.abc import Sequence

from liftwatch.analysis import wording
from liftwatch.analysis.decision.open_look import ArmRow, Effect, OpenLook
from liftwatch.analysis.wording import alerts as messages
from liftwatch.storage.database import Row
from liftwatch.storage.results.overview import Overview

_URGENCY = (None, "invalid", "hold", "ship", "keep_control", "tie", "inconclusive")


def needs_action(overview: Overview) -> bool:
    row = overview.experiment
    is_running = not (row["concluded_at"] or row["what_if_of"])
    return is_running and bool(
        row["verdict"] in _URGENCY or row["problem"] or other_alerts(overview)
    )


def by_urgency(overviews: Sequence[Overview]) -> list[Overview]:
    """Those that need action first; the rest keep their order."""

    def rank(overview: Overview) -> int:
        if not needs_action(overview):
            return len(_URGENCY) + 1
        verdict = overview.experiment["verdict"]
        return _URGENCY.index(verdict) if verdict in _URGENCY else len(_URGENCY)

    return sorted(overviews, key=rank)


def how_many(overviews: Sequence[Overview]) -> str:
    count = sum(map(needs_action, overviews))
    need = f"{count or 'none'} need{'s' * (count < 2)} action"
    return f"{counted(len(overviews), 'experiment')}, of which {need}"


def effects(look: OpenLook, row: ArmRow) -> list[Effect]:
    """The lift where there is one; the difference too, once values give it a scale."""
    first = look.effect(row)
    has_a_unit = look.design.models[row.metric].kind.ceiling != 1
    has_values = any(arm.total for arm in look.rows(row.metric))
    if first.relative and has_values and has_a_unit:
        return [first, Effect(row, relative=False)]
    return [first]


def leading_effect(overview: Overview) -> Effect:
    return overview.look.effect(overview.look.leader)


def counted(number: int, noun: str) -> str:
    return f"{wording.count(number)} {noun}{'s' * (number != 1)}"


def verdict(overview: Overview) -> str:
    if not overview.has_look:
        return "No results"
    look = overview.look
    return messages.title(look.verdict, look.verdict_arm or look.design.arms[0])


def reason(overview: Overview) -> str:
    if not overview.has_look:
        return "It has not had a successful update yet."
    return messages.reason(overview.look)


def marks(overview: Overview) -> list[str]:
    """What sets it apart from a running experiment."""
    row = overview.experiment
    what_if = [f"what-if of {row['what_if_of']}"] if row["what_if_of"] else []
    return what_if + ([f"concluded {row['concluded_at']:%Y-%m-%d}"] if row["concluded_at"] else [])


def about(overview: Overview) -> str:
    """What the team wrote. Results that an earlier release published have none of it."""
    forms = {"description": "{}", "owner": "owner: {}", "shipped": "shipped: {}", "note": "{}"}
    row = overview.experiment
    return " · ".join(form.format(row[key]) for key, form in forms.items() if row.get(key))


def basis(look: OpenLook) -> str:
    size = f"{counted(look.units, 'unit')} in {counted(look.look, 'look')}"
    return f"{size}, as of {wording.moment(look.as_of)}" if look.as_of else size


def role(overview: Overview, metric: str) -> str:
    """The metric's type, and its part in the verdict."""
    design = overview.design
    parts = [overview.definition.experiment.metrics[metric].description]
    if metric == design.primary:
        parts.append("decides the verdict")
    if metric in design.guardrails:
        parts.append(f"guardrail: risk up to {wording.threshold(design.guardrails[metric])}")
    if metric in design.excused:
        parts.append("no guardrail")
    if design.models[metric].better == "lower":
        parts.append("lower is better")
    return ", ".join(parts)


def absolute(overview: Overview, metric: str) -> str:
    """What follows a difference."""
    name = overview.definition.experiment.metrics[metric].mean_name
    return name if name.startswith("per ") else "in its unit"


def adjustment(overview: Overview) -> str:
    """What variance reduction and phases did to the primary metric; empty where nothing."""
    look, effect = overview.look, leading_effect(overview)
    columns, sentences = effect.row.columns, []
    naive, adjusted, shrunk = (
        columns.get(f"{name}_diff") for name in ("naive", "adjusted", "shrunk")
    )
    if naive is None or adjusted is None or shrunk is None or adjusted == naive:
        return ""
    if 0 < (left := columns["variance_left"]) < 1:
        saved = float(f"{look.units * (1 / left - 1):.2g}")
        days = f", or {wording.days(overview.days * (1 / left - 1))}" if overview.days else ""
        sentences.append(
            f"Variance reduction left {left:.0%} of the variance, which is worth about "
            f"{counted(round(saved), 'more unit')}{days}."
        )
    cause = "how the arms' units differed before exposure"
    cause = (
        "the changes of split" + f" and for {cause}" * (left < 1) if look.design.phases else cause
    )
    sentences.append(
        f"Corrected for {cause}, the naive {effect.value('naive')} is {effect.value('adjusted')}."
    )
    if not min(0, naive) <= shrunk <= max(0, naive):
        sentences.append("The shrunk figure starts from that, not from the naive one.")
    return " ".join(sentences)


def alert_title(alert: Row) -> str:
    return messages.title(alert["kind"], alert["arm"])


def other_alerts(overview: Overview) -> list[Row]:
    """The standing alerts that say something else than the verdict."""
    now = overview.experiment["verdict"], overview.experiment["verdict_arm"]
    return [alert for alert in overview.standing_alerts if (alert["kind"], alert["arm"]) != now]


def standing_alert(overview: Overview, alert: Row) -> str:
    since = f"({alert['id']}, standing since {alert['raised_at']:%Y-%m-%d})."
    if alert["kind"] == "stale" and alert["source"]:
        return f'Stale: rows of source "{alert["source"]}" are missing {since}'
    if alert["kind"] == "stale":
        return f"Stale: no new events have arrived {since} {messages.STALE_REMEDY}"
    if alert["kind"] == "harm":
        metric = alert["metric"] or overview.experiment["primary_metric"]
        if alert["segment"]:
            column, value = alert["segment"]
            return f'{alert["arm"]} harms {metric} only where {column} is "{value}" {since}'
        return f"Consider stopping {alert['arm']}: it does harm on {metric} {since}"
    sentence = f"{alert_title(alert)} {since}"
    if alert not in other_alerts(overview):
        return sentence
    if overview.experiment["verdict"] == "hold":
        return f"{sentence} It was raised before these rows went missing, and is left standing."
    return f"{sentence} The verdict has changed since, but not clearly enough to retract it."


def outlook(overview: Overview) -> str:
    """Empty where there is nothing to say."""
    sentences = (_time_to_verdict(overview), _prior_check(overview)) if overview.has_data else ()
    return " ".join(filter(None, sentences))


def _time_to_verdict(overview: Overview) -> str | None:
    if (
        overview.look.verdict not in ("collecting", "continue")
        or overview.experiment["concluded_at"]
    ):
        return None
    ahead, (_, end) = overview.outlook, overview.definition.span
    if end and overview.last_run_at and end < overview.last_run_at:
        return "Enrolment has passed its `end`, so no new unit will join."
    limit = "its `end` or `max_duration`" if end else "its `max_duration`"
    late = ahead.verdict_in_time is False
    if ahead.units_to_verdict is None:
        unknown = "How long a verdict will take cannot be told yet."
        return f"No verdict is likely before {limit}." if late else unknown
    units, days = counted(ahead.units_to_verdict, "more unit"), ahead.days_to_verdict
    if late:
        return f"No verdict is likely before {limit}: it needs roughly {units}."
    pace = f", or {wording.days(days)} at the recent pace" if days else ""
    return f"A verdict needs roughly {units}{pace}."


def _prior_check(overview: Overview) -> str | None:
    """Nothing while the verdict rests on counts alone."""
    ahead, verdict = overview.outlook, overview.look.verdict
    if verdict in ("collecting", "invalid", "hold"):
        return None
    if ahead.survives_prior:
        return "The verdict is the same under a prior three times wider or narrower."
    changes = [
        f"one three times {width} gives {other}"
        for width, other in (("wider", ahead.verdict_wider), ("narrower", ahead.verdict_narrower))
        if other != verdict
    ] or ["one three times wider or narrower picks another arm"]
    return f"The verdict leans on the prior: {', and '.join(changes)}."
