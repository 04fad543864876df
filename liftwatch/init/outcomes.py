"""Chooses among the metrics that all the tables can give, and says why a table gives none."""

from collections.abc import Sequence

from liftwatch.analysis.errors import UsageError
from liftwatch.init import names
from liftwatch.init.columns import (
    Chosen,
    time_of,
)
from liftwatch.init.exposures import Exposures
from liftwatch.init.links import Route, Router
from liftwatch.init.metrics import Metric, Rank, other_metrics, own_metrics
from liftwatch.init.names import says
from liftwatch.storage.inspection.profiling import Column, Profile

_MOST_METRICS = 8


def routed_metrics(
    seen: Exposures, tables: Sequence[Profile], chosen: Chosen, notes: list[str]
) -> list[tuple[Metric, Route | None]]:
    """The likeliest first, each with the way from its rows to the units."""
    router = seen.unit and Router(seen.table, seen.unit, tables, chosen)
    found, left_out = own_metrics(seen), {}
    for table in (table for table in tables if table is not seen.table):
        if not (router and (route := router.route(table))):
            left_out[table] = _unjoined(table, seen)
            continue
        given = other_metrics(table, route.column, route.units, _time_if_clear(table, chosen), seen)
        if isinstance(given, str):
            left_out[table] = f"it seems to hold {given}"
        else:
            found += given
    if any(metric.rank <= Rank.MONEY for metric in found):
        for metric in (m for m in found if m.rank is Rank.UNKNOWN and m.table is not seen.table):
            left_out.setdefault(metric.table, "nothing says that its rows are outcomes")
        found = [metric for metric in found if metric.rank is not Rank.UNKNOWN]
    if others := [metric for metric in found if metric.table is not seen.table]:
        found = [m for m in found if m.table is not seen.table or not _is_trait(m, others)]
    found.sort(key=lambda metric: (metric.rank, metric.table is seen.table))
    if not found:
        whys = "".join(f" {table.name} gives none: {why}." for table, why in left_out.items())
        raise UsageError(
            f"no column of {seen.table.name} looks like an outcome.{whys} Include the file of "
            "orders or conversions."
        )
    routed = [(m, router.route(m.table, m.rows) if router else None) for m in _few(found)]
    used = {metric.table for metric, _ in routed}
    used |= {route.through.table for _, route in routed if route and route.through}
    notes += [f"{t.name} is left out: {why}" for t, why in left_out.items() if t not in used]
    return routed


def _is_trait(metric: Metric, others: list[Metric]) -> bool:
    """Beside a table of outcomes, a column of the exposures may well be from before them."""
    value = str(metric.keys.get("value", ""))
    if not value or metric.keys.get("where") or says(value, names.CONVERTED):
        return False
    is_paid_elsewhere = says(value, names.MONEY) and any(m.rank is Rank.MONEY for m in others)
    return metric.rank is Rank.UNKNOWN or says(value, "is has") or is_paid_elsewhere


def _few(metrics: list[Metric]) -> list[Metric]:
    """In their order; but of too many, the steps on the way go first."""
    kept = sorted(metrics[1:], key=lambda metric: metric.rank in (Rank.ACTION, Rank.UNKNOWN))
    chosen = {id(metric) for metric in (metrics[0], *kept[: _MOST_METRICS - 1])}
    return [metric for metric in metrics if id(metric) in chosen]


def _time_if_clear(table: Profile, chosen: Chosen) -> Column | None:
    """A table that gives no metric is no reason to ask."""
    try:
        return time_of(table, chosen)
    except UsageError:
        return None


def _unjoined(table: Profile, seen: Exposures) -> str:
    if not seen.unit:
        return f"{seen.table.name} has no ids to join it by; if it has, name them with --unit"
    return (
        f'none of its columns holds the ids of "{seen.unit.name}". Add a file that links its ids '
        "to those; or, if they are the same, name both columns with --unit"
    )
