"""The shape of `liftwatch.toml`. Docstrings here become the JSON Schema's descriptions."""

from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from liftwatch.analysis import design as analysis
from liftwatch.analysis.decision.alert_kinds import AlertKind
from liftwatch.analysis.decision.doubts import DoubtName
from liftwatch.analysis.errors import nearest
from liftwatch.analysis.keys import (
    Affects,
    Column,
    Duration,
    NumberColumn,
    NumberColumns,
    Positive,
    PriorTable,
    Span,
    Table,
    Text,
    Texts,
    Where,
    key,
)
from liftwatch.analysis.metrics import KINDS, table_of
from liftwatch.analysis.metrics.kind import Metric, Value
from liftwatch.analysis.priors.families import beta_from_setting, prior_from_table

MAX_PHASES = 20
NOTHING, ESTIMATES = Affects.NOTHING, Affects.ESTIMATES


def _moment(value: Any) -> date:
    if isinstance(value, date):
        return value
    try:
        return (date if len(value) == len("2026-03-01") else datetime).fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError('write a date or a time, as "2026-03-01" or "2026-03-01T09:00Z"') from None


def _timezone(name: str) -> str:
    if name == "UTC":
        return name
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone. {nearest(name, available_timezones())}") from None


def _conjugate_prior(setting: Any) -> Any:
    beta_from_setting(setting)
    return setting


Moment = Annotated[datetime | date, BeforeValidator(_moment), WithJsonSchema({"type": "string"})]
Timezone = Annotated[str, AfterValidator(_timezone)]
ConjugatePrior = Annotated[
    Any, AfterValidator(_conjugate_prior), WithJsonSchema({"type": ["string", "array"]})
]
if TYPE_CHECKING:
    AnyMetric = Metric
else:
    AnyMetric = Annotated[Union[*map(table_of, KINDS)], Field(discriminator="type")]


class Source(Table):
    """Events, totals or links between ids, in files or a database."""

    path: Texts = key(
        "File, folder or glob, relative to this file or in a bucket; or a list.", [], NOTHING
    )
    database: str | None = key("A database's URL, in place of `path`.", None, NOTHING, repr=False)
    query: str | None = key("The SQL that gives the database's rows.", None, NOTHING)
    cursor: Column | None = key("Column that rises when a row is written.")
    lookback: Duration = key("How far behind the cursor to read.", timedelta(hours=1), NOTHING)
    timeout: Span = key("How long the database may send no rows.", timedelta(minutes=5), NOTHING)
    unit: Column | None = key("Column of unit ids. Without it each row is a unit.")
    arm: Column | None = key("Column that says which arm the unit saw.")
    time: Column | None = key("Column of times or dates.")
    id: Column | None = key("Column of event ids. Rows with equal ids are one event.")
    alias: Column | None = key("Column of other ids of the unit. It marks a source of links.")
    through: str | None = key("The source of links by which its ids belong to units.")
    ignore: list[Column] = key("Columns that are never stored.", [])
    timezone: Timezone = key("Zone of times that carry no offset.", "UTC")
    time_format: str | None = key('A strptime format such as "%d/%m/%Y".')
    delimiter: str | None = key("What separates the fields.", min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = key("The decimal mark.")
    encoding: str | None = key('The text encoding, such as "cp1252".')
    sheet: Text | None = key("The worksheet of an xlsx file.")
    on_rewrite: Literal["replace", "add"] | None = key(
        "What an overwritten file means.", None, NOTHING
    )
    rows: Literal["events", "snapshots", "revisions"] | None = key(
        "What a unit's return in a new file means."
    )
    count: NumberColumn = key("Column of unit counts. It marks a source of totals.")
    cumulative: bool | None = key("Whether totals run from the start, not per period.")


class Rule(Table):
    """When a choice counts as low-risk."""

    max_risk: float = key(
        "Tolerated expected loss, as a share of the baseline.", analysis.Rule.max_risk, gt=0, lt=1
    )
    min_chance: float = key(
        "Required chance of being better.", analysis.Rule.min_chance, ge=0.5, lt=1
    )
    min_units: int = key("Units needed in each arm.", analysis.Rule.min_units, ge=0)
    min_converters: int = key("Converters needed in all.", analysis.Rule.min_converters, ge=0)
    min_duration: Duration = key("Time needed for `ship` or `tie`.", analysis.Rule.min_duration)
    max_duration: Span = key("Time after which it is `inconclusive`.", analysis.Rule.max_duration)


class Phase(Table):
    """A span of the experiment with one planned split."""

    start: Moment = key("When it begins. It lasts until the next one.", ..., alias="from")
    split: list[Annotated[float, Field(ge=0)]] = key("Planned traffic per arm.", ...)


class Experiment(Table):
    """Who is compared, on what, and by which rule."""

    source: str = key("The source of exposures.", ...)
    description: str | None = key("What is being tried.", None, NOTHING)
    owner: str | None = key("Who decides.", None, NOTHING)
    where: Where = key("The rows of the source that belong here.", {})
    arms: list[Text] = key("The control first.", ..., min_length=2, max_length=analysis.MAX_ARMS)
    split: list[Positive] | None = key("Planned traffic per arm; equal by default.")
    phases: list[Phase] = key(
        "For a staged launch: each split, and from when.", [], max_length=MAX_PHASES
    )
    segments: list[Column] = key(
        "Columns of the exposure row to estimate apart.", [], max_length=10
    )
    adjust: bool = key("Whether to reduce the variance by what was known before exposure.", True)
    history: Span = key("How far before its exposure a unit's rows are used.", timedelta(days=90))
    covariates: NumberColumns = key(
        "Numeric columns of the exposure row to adjust for.", [], max_length=10
    )
    look_every: int = key("Units between two looks.", 1000, ge=1, le=analysis.MAX_UNITS)
    metrics: dict[str, AnyMetric] = key("The metrics, by name.", ..., min_length=1)
    primary: str | None = key("The metric that decides; by default the first.", None, ESTIMATES)
    start: Moment | None = key("Earlier exposures are ignored.")
    end: Moment | None = key("Enrolment stops after this time or day.")
    prior: PriorTable | None = key("The prior on the effect.", None, ESTIMATES)
    conjugate_prior: ConjugatePrior = key('"uniform", "jeffreys" or [a, b].', "uniform", ESTIMATES)
    rule: Annotated[Rule, ESTIMATES] = Field(default_factory=Rule.model_construct)
    accept: list[DoubtName] = key("Doubts that no longer hold a decision.", [], ESTIMATES)
    stale_after: Span = key("Alert after this long without new rows.", timedelta(days=3), NOTHING)

    def source_of(self, metric: Metric) -> str:
        return self.reader_of(metric).source or self.source

    def metrics_of(self, source: str) -> dict[str, Metric]:
        """Those that read its rows."""
        metrics = self.metrics.items()
        return {name: m for name, m in metrics if m.has_rows and self.source_of(m) == source}

    def reader_of(self, metric: Metric) -> Metric:
        """The metric itself or, if it has no rows of its own, its first part."""
        first = self.metrics.get(next(iter(metric.parts.values()), ""))
        return first if first and not metric.has_rows else metric

    def built_from(self, *names: str) -> list[str]:
        """Their parts, and the parts of those. A metric in a circle is among its own."""
        found = [part for name in names for part in self.metrics[name].parts.values()]
        for name in found:
            if name in self.metrics:
                found += [part for part in self.metrics[name].parts.values() if part not in found]
        return found

    def windows_of(self, name: str) -> list[tuple[str, timedelta]]:
        """The source and the length of each window that must close before a unit counts."""
        values = self.metrics[name].values(name, self.metrics)
        read = [self.metrics[term.metric] for value in values for term in value.terms]
        return [(self.source_of(metric), metric.window.closes) for metric in read if metric.window]

    def wait_of(self, *names: str) -> timedelta:
        """Until all of them have closed, for these metrics or for all."""
        windows = (window for name in names or self.metrics for window in self.windows_of(name))
        return max((length for _, length in windows), default=timedelta(0))

    @property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys([self.source, *map(self.source_of, self.metrics.values())]))

    @property
    def values(self) -> dict[str, tuple[Value, ...]]:
        """What each metric adds up over the units."""
        return {name: metric.values(name, self.metrics) for name, metric in self.metrics.items()}

    @property
    def design(self) -> analysis.Design:
        splits = [phase.split for phase in self.phases] or [self.split or [1.0] * len(self.arms)]
        shares = tuple(tuple(part / sum(split) for part in split) for split in splits)
        primary = self.primary or next(iter(self.metrics))
        guardrails = {name: m.guardrail for name, m in self.metrics.items() if m.guardrail}
        return analysis.Design(
            arms=tuple(self.arms),
            shares=next(own for own in reversed(shares) if all(own)),
            phases=shares if self.phases else (),
            models={name: self._model(metric) for name, metric in self.metrics.items()},
            primary=primary,
            guardrails=guardrails,
            rule=analysis.Rule(**dict(self.rule)),
            excused=tuple(name for name, m in self.metrics.items() if m.guardrail is False),
            parts=tuple(self.built_from(primary, *guardrails)),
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

    webhook: str | None = key("A URL that gets each alert as JSON.", repr=False)
    url: str | None = key("An Apprise URL.", repr=False)
    experiments: Texts | None = key("By default all of them.")
    kinds: list[AlertKind] | None = key("By default all of them.")


class Schedule(Table):
    """When `liftwatch serve` runs the project."""

    every: Span | None = key('An interval such as "15m".')
    cron: str | None = key("A cron expression.")
    timezone: Timezone = key("The zone of `cron`.", "UTC")


class Dask(Table):
    """The cluster that runs the experiments' steps. Its workers must see the project's folder."""

    address: str = key('The scheduler, as "tcp://10.0.0.5:8786".', ..., min_length=1)


class Settings(Table):
    """A liftwatch project."""

    sources: dict[str, Source] = key("The sources, by name.", {})
    experiments: dict[str, Experiment] = key("The experiments, by name.", {})
    alerts: dict[str, Channel] = key("The channels, by name.", {})
    schedule: Schedule | None = None
    dask: Dask | None = None
