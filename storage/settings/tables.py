"""The shape of `liftwatch.toml`. Docstrings here become the JSON Schema's descriptions."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from liftwatch.analysis import design as analysis
from liftwatch.analysis.decision.open_look import AlertKind, DoubtName
from liftwatch.analysis.errors import nearest
from liftwatch.analysis.priors.families import beta_from_setting, prior_from_table

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = r"^(\d{1,9}(?:\.\d+)?) ?([smhdw])$"
_LONGEST = timedelta(days=36500)


def _duration(value: Any) -> timedelta:
    if value in (0, "0"):
        return timedelta(0)
    match = re.match(_DURATION, value) if isinstance(value, str) else None
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > _LONGEST.total_seconds():
        raise ValueError('write a duration such as "90s", "15m", "12h", "7d" or "2w"')
    return timedelta(seconds=seconds)


def _moment(value: Any) -> date:
    if isinstance(value, date):
        return value
    try:
        return (date if len(value) == len("2026-03-01") else datetime).fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError('write a date or a time, as "2026-03-01" or "2026-03-01T09:00Z"') from None


def _text(value: Any) -> str:
    """Data is matched as text, so `1` in the project file means "1"."""
    if not isinstance(value, str | int | float | date):
        raise ValueError("write text, a number, true or false")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _timezone(name: str) -> str:
    if name == "UTC":
        return name
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone. {nearest(name, available_timezones())}") from None


def _prior(table: dict[str, Any]) -> dict[str, Any]:
    prior_from_table(table)
    return table


def _conjugate_prior(setting: Any) -> Any:
    beta_from_setting(setting)
    return setting


def _guardrail(value: Any) -> Any:
    if not (value is False or (type(value) in (int, float) and 0 < value <= 1)):
        raise ValueError("write a share above 0 and up to 1, such as 0.01; or false")
    return value


_SCALARS = ["string", "number", "boolean"]
Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": _SCALARS})]
Texts = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_listed),
    WithJsonSchema({"type": [*_SCALARS, "array"]}),
]
Column = Annotated[str, Field(min_length=1)]
Duration = Annotated[
    timedelta, BeforeValidator(_duration), WithJsonSchema({"type": "string", "pattern": _DURATION})
]
Span = Annotated[Duration, Field(gt=timedelta(0))]
Moment = Annotated[datetime | date, BeforeValidator(_moment), WithJsonSchema({"type": "string"})]
Timezone = Annotated[str, AfterValidator(_timezone)]
Positive = Annotated[float, Field(gt=0)]
Guardrail = Annotated[Literal[False] | Positive, BeforeValidator(_guardrail)]
PriorTable = Annotated[dict[str, Any], AfterValidator(_prior)]
ConjugatePrior = Annotated[
    Any, AfterValidator(_conjugate_prior), WithJsonSchema({"type": ["string", "array"]})
]


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


def _key(description: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Source(Table):
    """Files of events, or of totals."""

    path: Texts = _key("File, folder or glob, relative to this file; or a list of them.", [])
    unit: Column | None = _key("Column of unit ids. Without it each row is a unit.")
    arm: Column | None = _key("Column that says which arm the unit saw.")
    time: Column | None = _key("Column of times or dates.")
    id: Column | None = _key("Column of event ids. Rows with equal ids are one event.")
    timezone: Timezone = _key("Zone of times that carry no offset.", "UTC")
    time_format: str | None = _key('A strptime format such as "%d/%m/%Y".')
    delimiter: str | None = _key("What separates the fields.", min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = _key("The decimal mark.")
    encoding: str | None = _key('The text encoding, such as "cp1252".')
    sheet: Text | None = _key("The worksheet of an xlsx file.")
    on_rewrite: Literal["replace", "add"] | None = _key("What an overwritten file means.")
    rows: Literal["events", "snapshots", "revisions"] | None = _key(
        "What a unit's return in a new file means."
    )
    count: Column | None = _key("Column of unit counts. It marks a source of totals.")
    cumulative: bool | None = _key("Whether totals run from the start, not per period.")


class Metric(Table):
    """One number per unit, compared between the arms."""

    type: analysis.MetricType
    source: str | None = _key("By default the experiment's own source.")
    value: Column | None = _key("Column to add up per unit; over totals, the column of sums.")
    per: Literal["unit"] | None = _key("For a mean: confirms that a unit's rows add up.")
    where: dict[Column, Texts] = _key("Only rows with these values count.", {})
    window: Span | None = _key("Only outcomes this soon after a unit's enrolment count.")
    cap: Positive | None = _key("The most that one unit can count for.")
    better: analysis.Better = _key("Which direction is good.", "higher")
    guardrail: Guardrail | None = _key(
        "The risk that still allows `ship`; 0.01 is 1%. With false, even clear harm allows it."
    )
    prior: PriorTable | None = _key("By default the experiment's prior.")
    squares: Column | None = _key("Over totals: the column of sums of squares.")
    converters: Column | None = _key("Over totals: the column of units with a non-zero value.")


class Rule(Table):
    """When a choice counts as low-risk."""

    max_risk: float = _key(
        "Tolerated expected loss, as a share of the baseline.", analysis.Rule.max_risk, gt=0, lt=1
    )
    min_chance: float = _key(
        "Required chance of being better.", analysis.Rule.min_chance, ge=0.5, lt=1
    )
    min_units: int = _key("Units needed in each arm.", analysis.Rule.min_units, ge=0)
    min_converters: int = _key("Converters needed in all.", analysis.Rule.min_converters, ge=0)
    min_duration: Duration = _key("Time needed for `ship` or `tie`.", analysis.Rule.min_duration)
    max_duration: Span = _key("Time after which it is `inconclusive`.", analysis.Rule.max_duration)


class Experiment(Table):
    """Who is compared, on what, and by which rule."""

    source: str = _key("The source of exposures.", ...)
    where: dict[Column, Texts] = _key("The rows of the source that belong here.", {})
    arms: list[Text] = _key("The control first.", ..., min_length=2, max_length=analysis.MAX_ARMS)
    split: list[Positive] | None = _key("Planned traffic per arm; equal by default.")
    look_every: int = _key("Units between two looks.", 1000, ge=1, le=analysis.MAX_UNITS)
    metrics: dict[str, Metric] = _key("The metrics, by name.", ..., min_length=1)
    primary: str | None = _key("The metric that decides; by default the first.")
    start: Moment | None = _key("Earlier exposures are ignored.")
    end: Moment | None = _key("Enrolment stops after this time or day.")
    prior: PriorTable | None = _key("The prior on the effect.")
    conjugate_prior: ConjugatePrior = _key('"uniform", "jeffreys" or [a, b].', "uniform")
    rule: Rule = Field(default_factory=Rule.model_construct)
    accept: list[DoubtName] = _key("Doubts that no longer hold a decision.", [])
    stale_after: Span = _key("Alert after this long without new rows.", timedelta(days=3))

    def source_of(self, metric: Metric) -> str:
        return metric.source or self.source

    @property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys([self.source, *map(self.source_of, self.metrics.values())]))

    @property
    def design(self) -> analysis.Design:
        split = self.split or [1.0] * len(self.arms)
        return analysis.Design(
            arms=tuple(self.arms),
            shares=tuple(part / sum(split) for part in split),
            models={name: self._model(metric) for name, metric in self.metrics.items()},
            primary=self.primary or next(iter(self.metrics)),
            guardrails={name: m.guardrail for name, m in self.metrics.items() if m.guardrail},
            rule=analysis.Rule(**dict(self.rule)),
            excused=tuple(name for name, m in self.metrics.items() if m.guardrail is False),
            accepted=tuple(sorted(set(self.accept))),
        )

    def _model(self, metric: Metric) -> analysis.Model:
        return analysis.Model(
            type=metric.type,
            prior=prior_from_table(metric.prior or self.prior),
            conjugate_prior=beta_from_setting(self.conjugate_prior),
            better=metric.better,
        )


class Channel(Table):
    """Where alerts go. `${VAR}` in an address reads the environment when an alert is sent."""

    webhook: str | None = _key("A URL that gets each alert as JSON.", repr=False)
    url: str | None = _key("An Apprise URL.", repr=False)
    experiments: Texts | None = _key("By default all of them.")
    kinds: list[AlertKind] | None = _key("By default all of them.")


class Schedule(Table):
    """When `liftwatch serve` runs the project."""

    every: Span | None = _key('An interval such as "15m".')
    cron: str | None = _key("A cron expression.")
    timezone: Timezone = _key("The zone of `cron`.", "UTC")


class Dask(Table):
    """The cluster that runs the experiments' steps. Its workers must see the project's folder."""

    address: str = _key('The scheduler, as "tcp://10.0.0.5:8786".', ..., min_length=1)


class Settings(Table):
    """A liftwatch project."""

    sources: dict[str, Source] = _key("The sources, by name.", {})
    experiments: dict[str, Experiment] = _key("The experiments, by name.", {})
    alerts: dict[str, Channel] = _key("The channels, by name.", {})
    schedule: Schedule | None = None
    dask: Dask | None = None
