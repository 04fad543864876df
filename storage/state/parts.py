"""The stored sums of the open look in parts, as the statistics take them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from liftwatch.analysis.breakdown import SUMS, Breakdown, Parts
from liftwatch.analysis.decision.open_look import WEEK
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.counting.clock import FAR, HOUR, Clock, as_microseconds, as_time
from liftwatch.storage.counting.relations import from_frame
from liftwatch.storage.counting.sums.parts import DAY_SCALE, ENROLLED_DAY, MOST_DAYS
from liftwatch.storage.database import Connection, run
from liftwatch.storage.settings.definition import Definition

MOST_SHOWN, MOST_VALUES = 30, 100_000

_DAY = 24 * HOUR
_POWERS = np.array([0, 0, 1, 1, 2, 0, 1, 1, 2, 2])
"""Of an amount, in each of `SUMS`."""


def read_breakdown(con: Connection, definition: Definition, clock: Clock) -> Breakdown:
    experiment, first_hour = definition.experiment, clock.first_hour or 0
    if definition.exposures.count:
        return Breakdown({}, {}, {})
    names = [name for name, own in experiment.values.items() if not own[0].up_to_quantile]
    found = defaultdict(list)
    for metric, segment, values, *cell in run(con, _query(first_hour // HOUR), [names]):
        if values > MOST_VALUES:
            raise UsageError(
                f'the segment "{experiment.segments[segment]}" has over {MOST_VALUES:,} different '
                "values. Name a column that groups the units."
            )
        found[metric, segment].append(cell)
    segments, days = {}, {}
    for (name, segment), cells in found.items():
        parts = _parts(definition, experiment.metrics[name], cells)
        if segment != ENROLLED_DAY:
            segments[name, experiment.segments[segment]] = parts
            continue
        numbers = np.array(parts.names, int)
        order, weeks = np.argsort(numbers), np.unique(numbers // 7)
        dates = [
            f"{as_time(first_hour + int(day) * _DAY):%Y-%m-%d}"
            for day in (*numbers[order], *weeks * 7)
        ]
        days[name] = Parts(parts.metric, dates[: len(order)], parts.sums[order])
        segments[name, WEEK] = parts.merged(dates[len(order) :], weeks[:, None] == numbers // 7)
    return Breakdown(segments, days, _since_exposure(con, definition, clock))


def save_breakdown(
    con: Connection, segments: Iterable[pl.DataFrame], days: Iterable[pl.DataFrame]
) -> None:
    for table, frames in (("segments", list(segments)), ("since_exposure", list(days))):
        run(con, f"delete from {table}")
        if frames:
            found = from_frame(con, "estimated", pl.concat(frames))
            run(con, f"insert into {table} by name from {found}")


def _query(first_hour: int) -> str:
    """The largest values of each segment by their units, with the others pooled."""
    return f"""
        with enrolled as (
            select if(fact = 'enrolled', {ENROLLED_DAY}, try_cast(fact[9:] as integer)) as segment,
                coalesce(label, (greatest(hour - {first_hour}, 0) // 24)::varchar) as value,
                arm, stratum, sum(units) as n
            from tally where (fact = 'enrolled' and hour is not null) or fact like 'segment:%'
            group by all having n > 0
        ),
        ranked as (
            select segment, value, count(*) over (partition by segment) as values,
                row_number() over (partition by segment order by sum(n) desc, value) as rank
            from enrolled group by segment, value
        )
        select metric, segment, values,
            if(rank <= {MOST_SHOWN} or segment = {ENROLLED_DAY} or value = '(blank)',
                value, '(other)'),
            stratum, arm, {", ".join(f"coalesce(fsum({name}), 0)" for name in SUMS)}
        from (
            from enrolled, (select unnest(?::varchar[]) as metric)
            union all by name from segment_sums
        )
        join ranked using (segment, value)
        group by all order by metric, segment, min(rank)
    """


def _parts(definition: Definition, metric: Metric, cells: Sequence[Sequence[Any]]) -> Parts:
    """From rows of a part's name, stratum, arm and `SUMS`."""
    experiment = definition.experiment
    names = {name: index for index, name in enumerate(dict.fromkeys(cell[0] for cell in cells))}
    sums = np.zeros((len(names), len(experiment.phases) or 1, len(experiment.arms), len(SUMS)))
    for name, stratum, arm, *own in cells:
        sums[names[name], stratum, arm] += own
    return Parts(metric, list(names), sums)


def _since_exposure(con: Connection, definition: Definition, clock: Clock) -> dict[str, Parts]:
    """A cohort counts on a day once its last unit has completed it, as far as the rows reach."""
    experiment, (_, end) = definition.experiment, definition.span
    limits = []
    for name, values in experiment.values.items():
        read = [experiment.metrics[term.metric] for value in values for term in value.terms]
        reached = [clock.reached.get(experiment.source_of(metric), -FAR) for metric in read]
        if end and not all(metric.window for metric in read):
            reached.append(as_microseconds(end))
        days = min(experiment.wait_of(name).days or MOST_DAYS, MOST_DAYS)
        if clock.first_hour is not None and not values[0].up_to_quantile:
            limits.append({"metric": name, "today": (min(reached) + 1) // _DAY, "days": days})
    query = f"""
        with limits as (select unnest(?, recursive := true)),
        cohorts as (
            select hour // 24 as cohort, arm, stratum, sum(units) as n
            from tally where fact = 'enrolled' and hour >= {(clock.first_hour or 0) // HOUR}
            group by all
        )
        select metric, day::varchar, stratum, arm,
            {", ".join(f"coalesce(sum({name}), 0)::double" for name in SUMS)}
        from (
            select metric, unnest(range(least(today - cohort - 1, days))) as day, cohorts.*
            from cohorts, limits
            union all by name
            select day_sums.* from day_sums join limits using (metric)
            where day < least(today - cohort - 1, days) and cohort in (select cohort from cohorts)
        )
        group by metric, day, stratum, arm order by metric, day
    """
    found = defaultdict(list)
    for metric, *key in run(con, query, [limits]) if limits else []:
        found[metric].append([*key[:3], *np.divide(key[3:], float(DAY_SCALE) ** _POWERS)])
    return {
        name: _parts(definition, experiment.metrics[name], cells) for name, cells in found.items()
    }
