"""An experiment's verdict, outlook and estimates in words, for the terminal and the report."""

from dataclasses import dataclass

from liftwatch.analysis import wording
from liftwatch.storage.database import Row
from liftwatch.storage.results.overview import Overview

_KINDS = {
    "ship": "Ship {arm}",
    "keep_control": "Keep {control}",
    "tie": "Tie",
    "hold": "Hold",
    "inconclusive": "Inconclusive",
    "continue": "Continue",
    "collecting": "Collecting",
    "invalid": "Invalid",
    "harm": "Harm in {arm}",
    "stale": "Stale",
    "retracted": "Retracted",
    None: "No results",
}


@dataclass(frozen=True)
class Effect:
    """A treatment against control, as lifts or in the metric's own unit."""

    row: Row
    relative: bool

    def numbers(self, estimate: str) -> list[float | None]:
        """The value and its interval's ends. The `sequence` has only the ends."""
        columns = ("lift", "low", "high") if self.relative else ("diff", "diff_low", "diff_high")
        value, low, high = (self.row.get(f"{estimate}_{column}") for column in columns)
        is_rounding_error = value and low and high and abs(value) < 1e-6 * (high - low)
        return [0.0 if is_rounding_error else value, low, high]

    def word(self, value: float | None) -> str:
        return (wording.lift if self.relative else wording.difference)(value)

    def value(self, estimate: str) -> str:
        return self.word(self.numbers(estimate)[0])

    def interval(self, estimate: str) -> str:
        _, low, high = self.numbers(estimate)
        return wording.interval(low, high, self.word)

    def with_interval(self, estimate: str) -> str:
        value, low, high = self.numbers(estimate)
        return wording.with_interval(value, low, high, self.word)


def effects(overview: Overview, metric: str, row: Row) -> list[Effect]:
    """The lift where there is one; the difference too, once values give it a scale."""
    lift, difference = Effect(row, relative=True), Effect(row, relative=False)
    if not overview.is_relative(metric):
        return [difference]
    has_a_unit = overview.design.models[metric].kind.ceiling != 1
    has_values = any(arm["total"] for arm in overview.arms(metric))
    return [lift, difference] if has_values and has_a_unit else [lift]


def leading_effect(overview: Overview) -> Effect:
    return effects(overview, overview.design.primary, overview.leader)[0]


def mean_name(overview: Overview, metric: str) -> str:
    return overview.design.models[metric].kind.mean_name


def mean(overview: Overview, row: Row) -> str:
    return overview.design.models[row["metric"]].kind.word_mean(row["mean"])


def counted(number: int, noun: str) -> str:
    return f"{wording.count(number)} {noun}{'s' * (number != 1)}"


def verdict(overview: Overview) -> str:
    row = overview.experiment
    return _KINDS[row["verdict"]].format(arm=row["verdict_arm"], control=row["control"])


def reason(overview: Overview) -> str:
    row = overview.experiment
    if row["verdict"] == "invalid":
        return f"Do not act on these results. {row['reason']}"
    return str(row["reason"] or "It has not had a successful update yet.")


def marks(overview: Overview) -> list[str]:
    """What sets it apart from a running experiment."""
    row = overview.experiment
    what_if = [f"what-if of {row['what_if_of']}"] if row["what_if_of"] else []
    return what_if + ([f"concluded {row['concluded_at']:%Y-%m-%d}"] if row["concluded_at"] else [])


def basis(overview: Overview) -> str:
    row = overview.experiment
    size = f"{counted(row['units'], 'unit')} in {counted(overview.leader['look'], 'look')}"
    return f"{size}, as of {wording.moment(row['as_of'])}" if row["as_of"] else size


def direction(overview: Overview, metric: str) -> str:
    return " (lower is better)" if overview.design.models[metric].better == "lower" else ""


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


def alert_title(alert: Row) -> str:
    return _KINDS[alert["kind"]].format(arm=alert["arm"], control=alert["arm"] or "control")


def alert_lines(overview: Overview, alert: Row) -> list[str]:
    return str(alert["message"]).removeprefix(f"{overview.name}: ").split("\n")


def other_alerts(overview: Overview) -> list[Row]:
    """The standing alerts that say something else than the verdict."""
    now = overview.experiment["verdict"], overview.experiment["verdict_arm"]
    return [alert for alert in overview.standing_alerts if (alert["kind"], alert["arm"]) != now]


def standing_alert(overview: Overview, alert: Row) -> str:
    since = f"{alert['id']}, standing since {alert['raised_at']:%Y-%m-%d}"
    if alert["kind"] == "stale" and any(row["text"] in alert["message"] for row in overview.doubts):
        return f"Stale: rows are missing ({since})."
    if alert["kind"] in ("harm", "stale"):
        return f"{alert_lines(overview, alert)[0]} ({since})"
    sentence = f"{alert_title(alert)} ({since})."
    if alert in other_alerts(overview) and overview.experiment["verdict"] == "hold":
        sentence += " It was raised before these rows went missing, and is left standing."
    elif alert in other_alerts(overview):
        sentence += " The verdict has changed since, but not clearly enough to retract it."
    return sentence


def time_to_verdict(overview: Overview) -> str | None:
    row = overview.experiment
    if row["verdict"] not in ("collecting", "continue") or not overview.has_data:
        return None
    if row["concluded_at"]:
        return None
    _, end = overview.definition.span
    if end and overview.last_run_at and end < overview.last_run_at:
        return "Enrolment has passed its `end`, so no new unit will join."
    limit = "its `end` or `max_duration`" if end else "its `max_duration`"
    late = row.get("verdict_in_time") is False
    if row["units_to_verdict"] is None:
        unknown = "How long a verdict will take cannot be told yet."
        return f"No verdict is likely before {limit}." if late else unknown
    units, days = counted(row["units_to_verdict"], "more unit"), row["days_to_verdict"]
    if late:
        return f"No verdict is likely before {limit}: it needs roughly {units}."
    pace = f", or {wording.days(days)} at the recent pace" if days else ""
    return f"A verdict needs roughly {units}{pace}."


def prior_check(overview: Overview) -> str | None:
    """Nothing while the verdict rests on counts alone."""
    row = overview.experiment
    if row["verdict"] in (None, "collecting", "invalid", "hold"):
        return None
    if row["survives_prior"]:
        return "The verdict is the same under a prior three times wider or narrower."
    changes = [
        f"one three times {width} gives {row[f'verdict_{width}']}"
        for width in ("wider", "narrower")
        if row[f"verdict_{width}"] != row["verdict"]
    ] or ["one three times wider or narrower picks another arm"]
    return f"The verdict leans on the prior: {', and '.join(changes)}."


def outlook(overview: Overview) -> list[str]:
    return list(filter(None, (time_to_verdict(overview), prior_check(overview))))
