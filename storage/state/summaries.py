"""From what was counted to the table `totals`: each kind of metric sums up its own moments."""

import numpy as np
import polars as pl

from liftwatch.analysis.histogram import Histogram
from liftwatch.analysis.totals import Floats, Moments
from liftwatch.storage.counting.count import Counted
from liftwatch.storage.database import Connection, literal
from liftwatch.storage.settings.definition import Definition

_SUMS = ("converters", "total", "absolute")


def totals_of(con: Connection, definition: Definition, counted: Counted) -> pl.DataFrame:
    """The tables `levels` and `bins` must be up to date."""
    experiment, frames = definition.experiment, []
    query = f"""
        select moments.*, level::varchar::double as cap from {counted.moments} as moments
        left join levels on (levels.metric, value, levels.arm) = (moments.metric, i, moments.arm)
            and look >= start and coalesce(look < until, true)
        order by look, moments.arm
    """
    pairs = con.sql(query).pl().partition_by("metric", "i", "j", as_dict=True)

    def grid(name: str, i: int, j: int, column: str) -> Floats:
        return (
            pairs[name, i, j][column].cast(pl.Float64).to_numpy().reshape(-1, len(experiment.arms))
        )

    for name, values in experiment.values.items():
        indices, first = range(len(values)), pairs[name, 0, 0]
        moments = Moments(
            n=grid(name, 0, 0, "n"),
            products={(i, j): grid(name, i, j, "product") for j in indices for i in range(j + 1)},
            histogram=_histogram(con, name, counted.first_look)
            if values[0].up_to_quantile
            else None,
            **{column: [grid(name, i, i, column) for i in indices] for column in _SUMS},
        )
        summary = experiment.metrics[name].summarise(moments)
        cap = grid(name, 0, 0, "cap") * (1 if values[0].cap else np.nan)
        shown = {"counted": moments.n, "sum": summary.total, "mean": summary.mean, "cap": cap}
        columns = {column: each.ravel() for column, each in (vars(summary.totals) | shown).items()}
        frames.append(
            first.select("metric", "look", "arm").hstack(pl.DataFrame(columns, nan_to_null=True))
        )
    return pl.concat(frames)


def _histogram(con: Connection, metric: str, first_look: int) -> Histogram:
    """The earlier looks' rows go with the first."""
    query = f"""
        select greatest(look - {first_look}, 0) as look, arm, bin, sum(rows)::bigint as rows,
            min(lowest) as lowest, max(highest) as highest
        from bins where metric = {literal(metric)} group by all
    """
    return Histogram(**con.sql(query).fetchnumpy())  # type: ignore[arg-type]
