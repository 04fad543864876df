"""From what was counted to the table `totals`: each kind of metric sums up its own moments."""

import numpy as np
import polars as pl

from liftwatch.analysis.estimates.adjusted import Covariates, Phase, adjust
from liftwatch.analysis.histogram import Histogram
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.totals import Floats, Moments, Summary
from liftwatch.storage.counting.count import Counted
from liftwatch.storage.counting.relations import from_frame
from liftwatch.storage.counting.sums.covariates import Layout, layouts
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.settings.definition import Definition

_SUMS = ("converters", "total", "absolute")


def totals_of(con: Connection, definition: Definition, counted: Counted) -> pl.DataFrame:
    """The tables `levels` and `bins` must be up to date. This carries `covariates` on."""
    experiment, frames = definition.experiment, list[pl.DataFrame]()
    query = f"""
        select moments.*, level::varchar::double as cap from {counted.moments} as moments
        left join levels on (levels.metric, value, levels.arm) = (moments.metric, i, moments.arm)
            and look >= start and coalesce(look < until, true)
        order by look, moments.arm
    """
    cells = con.sql(query).pl().partition_by("metric", "stratum", "i", "j", as_dict=True)
    arms, strata = len(experiment.arms), len(experiment.phases) or 1

    def summarise(name: str, stratum: int | None) -> Summary:
        def grid(i: int, j: int, column: str) -> Floats:
            numbers = cells[name, stratum, i, j][column].cast(pl.Float64)
            return np.reshape(numbers.to_numpy(), (-1, arms))

        values = experiment.values[name]
        indices, has_bins = range(len(values)), values[0].up_to_quantile
        moments = Moments(
            n=grid(0, 0, "n"),
            products={(i, j): grid(i, j, "product") for j in indices for i in range(j + 1)},
            histogram=_histogram(con, name, stratum, counted.first_look) if has_bins else None,
            **{column: [grid(i, i, column) for i in indices] for column in _SUMS},
        )
        return experiment.metrics[name].summarise(moments)

    shape = next(iter(cells.values())).height // arms, strata, arms
    covariates = _carry_covariates(con, definition, counted, shape)
    for name, metric in experiment.metrics.items():
        whole, first = summarise(name, None), cells[name, None, 0, 0]
        phases = [
            Phase(
                summarise(name, stratum) if strata > 1 else whole, covariates.get((name, stratum))
            )
            for stratum in range(strata)
        ]
        adjusted = _frame(vars(adjust(KINDS[metric.type], whole.totals, phases)))
        raw = _frame(vars(whole.totals) | {"sum": whole.total, "mean": whole.mean})
        cap = "cap" if experiment.values[name][0].cap else pl.lit(None, pl.Float64)
        keys = first.select("metric", "look", "arm", counted="n", cap=cap)
        frames.append(keys.hstack(raw).with_columns(adjusted=adjusted.to_struct()))
    return pl.concat(frames)


def _frame(grids: dict[str, Floats]) -> pl.DataFrame:
    return pl.DataFrame({name: grid.ravel() for name, grid in grids.items()}, nan_to_null=True)


def _histogram(con: Connection, metric: str, stratum: int | None, first_look: int) -> Histogram:
    """The earlier looks' rows go with the first."""
    query = f"""
        select greatest(look - {first_look}, 0) as look, arm, bin, sum(rows)::bigint as rows,
            min(lowest) as lowest, max(highest) as highest
        from bins
        where metric = {literal(metric)} and {"true" if stratum is None else f"stratum = {stratum}"}
        group by all
    """
    return Histogram(**con.sql(query).fetchnumpy())


def _carry_covariates(
    con: Connection, definition: Definition, counted: Counted, shape: tuple[int, int, int]
) -> dict[tuple[str, int], Covariates]:
    """Adds the new looks' gains to the last stored sums. `shape` is (looks, strata, arms)."""
    first, found = counted.first_look, dict[tuple[str, int], Covariates]()
    run(con, f"delete from covariates where look >= {first}")
    if not counted.covariates:
        return {}
    query = f"from covariates where look = {first - 1} union all by name from {counted.covariates}"
    gains, stored = con.sql(query).pl(), []
    look, stratum, arm = np.indices(shape).reshape(3, -1)
    for name, layout in layouts(definition).items():
        own = gains.filter(metric=name)
        width = len(layout.terms) * (1 + layout.values) + len(layout.pairs)
        sums = np.zeros((shape[0] + 1, *shape[1:], width))
        at = own["look"].to_numpy() - first + 1, own["stratum"].to_numpy(), own["arm"].to_numpy()
        np.add.at(sums, at, own["sums"].list.to_array(width).to_numpy().reshape(-1, width))
        sums = sums.cumsum(0)[1:]
        found |= {(name, each): _unpacked(sums[:, each], layout) for each in range(shape[1])}
        keys = {"metric": name, "look": first + look, "arm": arm, "stratum": stratum}
        listed = pl.Series(sums.reshape(-1, width)).arr.to_list()
        stored.append(pl.DataFrame(keys).with_columns(sums=listed))
    run(con, f"insert into covariates by name from {from_frame(con, 'carried', pl.concat(stored))}")
    return found


def _unpacked(packed: Floats, layout: Layout) -> Covariates:
    terms = len(layout.terms)
    sums, pairs, by_value = np.split(packed, [terms, terms + len(layout.pairs)], axis=-1)
    squares = np.empty((*sums.shape, terms))
    i, j = np.transpose(layout.pairs)
    squares[..., i, j] = squares[..., j, i] = pairs
    return Covariates(sums, squares, by_value.reshape(*sums.shape[:-1], layout.values, terms))
