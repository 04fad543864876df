"""Sums for the open look in parts; `analysis/breakdown.py` names them."""

from liftwatch.analysis.breakdown import SUMS
from liftwatch.storage.counting.clock import HOUR, MICROSECOND, Clock
from liftwatch.storage.counting.outcomes import Outcomes, unit_values
from liftwatch.storage.counting.relations import Relation, by_number
from liftwatch.storage.counting.units import Units
from liftwatch.storage.database import literal
from liftwatch.storage.settings.definition import Definition

ENROLLED_DAY = -1
"""Stands for the day of enrolment among the numbers of the `segments`."""
MOST_DAYS = 366
DAY_SCALE = 10**6
"""The sums by day are of whole millionths, so that an update can take a unit out exactly."""

_DAY = 24 * HOUR
_OF_A_VALUE = ("({0} <> 0)::integer", "abs({0})", "{0}", "{0} * {0}")
_TERMS = dict(
    zip(SUMS[1:], [*(term.format(v) for v in "yx" for term in _OF_A_VALUE), "x * y"], strict=True)
)


def by_segment(
    definition: Definition, units: Units, changes: Relation, clock: Clock, base_look: int
) -> Relation | None:
    """What each `look` adds to a `metric`, by `segment`, `value`, `arm` and `stratum`.

    The tally has the units that enrolled. Look 0 here has, as a negative `n`, those among them
    whose window is still open.
    """
    experiment, segments = definition.experiment, {}
    if clock.first_hour is not None:
        segments[ENROLLED_DAY] = f"(greatest(place - {clock.first_hour}, 0) // {_DAY})::varchar"
    segments |= {number: f"segment_{number}" for number in range(len(experiment.segments))}
    if not (segments and (metrics := _metrics(definition))):
        return None
    if experiment.segments:
        own = ", ".join(f"segment_{number}" for number in range(len(experiment.segments)))
        traits = f"(select unit_hash, unit, {own} from {units.enrolled})"
        changes = f"({changes} join {traits} using (unit_hash, unit))"
    has_two = max(map(len, experiment.values.values())) > 1
    sides = [
        f"""select *, {look} as known, {sign} as sign, {state}_0::double as y,
            {f"{state}_1::double" if has_two else 0} as x from {changes}"""
        for look, sign, state in (
            ("look", 1, "after"),
            ("look", -1, "before"),
            ("if(last, until, null)", -1, "after"),
        )
    ]
    parts = (
        f"unnest({list(segments)}) as segment, unnest([{', '.join(segments.values())}]) as value"
    )
    sums = ", ".join(f"fsum(sign * {term}) as {name}" for name, term in _TERMS.items())
    queries = [
        f"""
        select {by_number("metric", metrics)} as metric, known as look, segment, value, arm,
            stratum, {sums}
        from (
            select *, {parts} from ({" union all ".join(sides)})
            where known > {base_look} and metric in {list(metrics)} and (y <> 0 or x <> 0)
        )
        group by all
        """
    ]
    queries += [
        f"""
        select {literal(name)} as metric, 0 as look, segment, value, arm, stratum, -count(*) as n
        from (select *, {parts} from {units.enrolled} where place > {closed}) group by all
        """
        for number, name in enumerate(experiment.metrics)
        if number in metrics and (wait := experiment.wait_of(name) // MICROSECOND)
        for closed in [clock.closes_until(definition, name) - wait]
    ]
    return f"({' union all by name '.join(queries)})"


def by_day(definition: Definition, outcomes: Outcomes, sign: int = 1) -> str | None:
    """A `metric` on each `day` after exposure, by `arm`, `stratum` and the date of enrolment.

    That `cohort` is in days since 1970. A percentile cap is of the whole value, and left out.
    """
    if not (definition.exposures.time and (metrics := _metrics(definition))):
        return None
    values, limited = list(definition.experiment.values.values()), []
    for index, name in enumerate("yx"):
        own = {number: values[number][index] for number in metrics if index < len(values[number])}
        most = {
            n: 1 if v.is_flag else v.cap
            for n, v in own.items()
            if v.is_flag or isinstance(v.cap, float)
        }
        total = f"least(sum(if(value = {index}, amount, 0))::double, {by_number('metric', most)})"
        limited.append(
            f"round({DAY_SCALE} * greatest(least({total}, 1e10), -1e10))::hugeint as {name}"
        )
    return f"""
        select {by_number("metric", metrics)} as metric, cohort, day, arm, stratum,
            {", ".join(f"{sign} * sum({term}) as {name}" for name, term in _TERMS.items())}
        from (
            select metric, floor(place / {_DAY})::integer as cohort, arm, stratum,
                greatest(happened - place, 0) // {_DAY} as day, {", ".join(limited)}
            from {unit_values(definition, outcomes)}
            where metric in {list(metrics)} and happened < place + {MOST_DAYS * _DAY}
            group by metric, unit_hash, unit, cohort, arm, stratum, day
        )
        group by all
    """


def _metrics(definition: Definition) -> dict[int, str]:
    """Those that are sums or their ratios, by number, with their names as SQL."""
    numbered = enumerate(definition.experiment.values.items())
    return {number: literal(name) for number, (name, own) in numbered if not own[0].up_to_quantile}
