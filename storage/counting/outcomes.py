"""Which events count for which metric, and what they add to each unit's values.

Metrics go by their number, in the order of the settings. Each source is read once for all of them.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.counting.clock import FAR, MICROSECOND, Clock, as_microseconds
from liftwatch.storage.counting.relations import Relation, by_number, table
from liftwatch.storage.counting.units import Units
from liftwatch.storage.database import Connection, run
from liftwatch.storage.events.columns import (
    NUMBER,
    in_experiment,
    is_unreadable,
    matches,
    number_column,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Experiment

# A time stands for its whole precision: a day, a minute, a second or a millisecond.
_LAST_INSTANT = """coalesce(epoch_us(day_end), epoch_us(time) + case
    when not fine then 999999 when epoch_us(time) % 1000 = 0 then 999 else 0 end)"""


class Outcomes(NamedTuple):
    candidates: Mapping[str, Relation]
    """Each source's events, with `amount_N` and `reason_N` for its metrics. The reason is why the
    event cannot count for metric N, whoever it belongs to."""
    matched: Relation
    """For each metric, the events of enrolled units: `metric`, `reason`, `amount`, the instants
    `earliest` and `latest`, from when it is `known`, `twin`, `key`, and the unit's columns."""


def metrics_of(definition: Definition, source: str) -> dict[int, Metric]:
    experiment = definition.experiment
    numbered = enumerate(experiment.metrics.values())
    return {n: m for n, m in numbered if m.has_rows and experiment.source_of(m) == source}


def attribute(
    con: Connection, definition: Definition, events: Mapping[str, Relation], units: Units
) -> Outcomes:
    candidates = {
        source: _candidates(definition, source, relation)
        for source, relation in events.items()
        if metrics_of(definition, source)
    }
    matched = (_matched(definition, *each, units) for each in candidates.items())
    outcomes = table(con, "outcomes", " union all ".join(matched))
    _follow_steps(con, definition.experiment, outcomes)
    return Outcomes(candidates, outcomes)


def _follow_steps(con: Connection, experiment: Experiment, outcomes: Relation) -> None:
    """An outcome counts only from the unit's first one in the metric that it comes `after`."""
    names = list(experiment.metrics)
    for name in sorted(names, key=lambda name: len(set(experiment.built_from(name)))):
        if not (after := experiment.metrics[name].after):
            continue
        own = f"metric = {names.index(name)}"
        run(
            con,
            f"""
            update {outcomes} set reason = 'before_step' where {own} and reason = 'counted';
            update {outcomes} as later
            set reason = 'counted', known = greatest(later.known, step.known)
            from (
                select unit, min(coalesce(known, {-FAR})) as known from {outcomes}
                where metric = {names.index(after)} and reason = 'counted' group by unit
            ) as step
            where {own} and reason = 'before_step' and later.unit = step.unit
                and coalesce(latest >= step.known, true)
            """,
        )


def unit_values(definition: Definition, outcomes: Outcomes, clock: Clock | None = None) -> Relation:
    """Each `amount` that adds to a `value` of a `metric`, from the place `known_at` on.

    `size` and `happened` are the outcome's own. With a `clock`, it leaves out the units whose
    window has not closed.
    """
    experiment = definition.experiment
    names = list(experiment.metrics)
    terms = [
        (
            names.index(term.metric),
            number,
            index,
            term.sign,
            value.is_flag or term.counts_rows,
            wait,
            until,
        )
        for number, (name, values) in enumerate(experiment.values.items())
        for wait in [experiment.wait_of(name) // MICROSECOND]
        for until in [clock.closes_until(definition, name) if clock else FAR]
        for index, value in enumerate(values)
        for term in value.terms
    ]
    return f"""(
        select terms.metric, value, key, unit_hash, unit, arm, stratum, place,
            greatest(known, place + wait) as known_at, outcomes.amount as size,
            known as happened,
            case when adds_one then sign when sign > 0 then size else -size end as amount
        from {outcomes.matched} as outcomes
        join (values {", ".join(map(str, terms))})
            as terms(of, metric, value, sign, adds_one, wait, until)
            on outcomes.metric = terms.of
        where reason = 'counted' and place + wait <= until
    )"""


def _candidates(definition: Definition, source: str, events: Relation) -> Relation:
    def unreadable(columns: list[str]) -> str:
        return f"({' or '.join(map(is_unreadable, columns)) or 'false'})"

    columns = []
    for number, metric in metrics_of(definition, source).items():
        amount = number_column(metric.value) if metric.value else f"1::{NUMBER}"
        by_text = {column: test for column, test in metric.where.items() if not test.bounds}
        compared = [column for column in metric.where if column not in by_text]
        columns.append(
            f"""
            {amount} as amount_{number},
            case
                when {unreadable(compared)} and {matches(by_text)} then 'unreadable_value'
                when not {matches(metric.where)} then 'unrelated'
                when not ({in_experiment(definition.experiment, metric)}) then 'other_experiment'
                when repeat <> 'twin' then repeat
                when {unreadable([metric.value] if metric.value else [])} then 'unreadable_value'
                when {amount} is null and {metric.reads_amounts} then 'blank_value'
                when coalesce({amount}, 0) = 0 and {not metric.counts_zeros} then 'no_value'
            end as reason_{number}
            """
        )
    return f"(select *, {', '.join(columns)} from {events})"


def _matched(definition: Definition, source: str, candidates: Relation, units: Units) -> str:
    """Ids that only look alike share a hash, which finds the near matches too."""
    metrics, (_, end) = metrics_of(definition, source), definition.span
    timed = definition.exposures.time and definition.sources[source].time
    earliest, latest = ("epoch_us(time)", _LAST_INSTANT) if timed else ("null::bigint",) * 2
    outside = {number: _outside(metric, end) for number, metric in metrics.items()}

    def its(column: str) -> str:
        return by_number("metric", {number: f"{column}_{number}" for number in metrics})

    def has_a_unit(reason: str) -> str:
        return f"coalesce({reason} in ('unreadable_value', 'blank_value'), true)"

    return f"""
        select metric, key, unit_hash, events.unit, arm, stratum, units.place, earliest, latest,
            earliest as known,
            repeat = 'twin' as twin, {its("amount")} as amount,
            case
                when events.unit <> units.unit then 'near_match'
                else coalesce(
                    {its("reason")},
                    if(latest < units.place, 'before_exposure', {by_number("metric", outside)}),
                    'counted'
                )
            end as reason
        from (
            select *, {earliest} as earliest, {latest} as latest from {candidates}
            where {" or ".join(has_a_unit(f"reason_{number}") for number in metrics)}
        ) as events
        join {units.enrolled} as units using (unit_hash)
        cross join unnest({list(metrics)}) as metrics(metric)
        where {has_a_unit(its("reason"))}
    """


def _outside(metric: Metric, end: datetime | None) -> str:
    """SQL for the reason why an outcome after its unit's exposure is too early or too late."""
    if not metric.window:
        return f"if(earliest > {as_microseconds(end) if end else FAR}, 'after_end', null)"
    opens, closes = (f"units.place + {span // MICROSECOND}" for span in metric.window)
    return f"""case when latest < {opens} then 'before_window'
        when earliest > {closes} then 'after_window' end"""
