"""Turns profiles into the tables of a project file, with a note on each guess."""

from collections.abc import Sequence

from liftwatch.analysis import wording
from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.init import totals
from liftwatch.init.columns import (
    Chosen,
    is_person,
)
from liftwatch.init.exposures import Exposures, find_exposures
from liftwatch.init.keys.experiments import MOST_EXPERIMENTS, add_experiments
from liftwatch.init.keys.sources import Source, source_for, source_keys
from liftwatch.init.keys.writing import Draft
from liftwatch.init.links import Route
from liftwatch.init.metrics import Metric, Rank
from liftwatch.init.names import free
from liftwatch.init.outcomes import routed_metrics
from liftwatch.init.segments import segments_of
from liftwatch.init.totals import Keys
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.inspection.profiling import Column, Profile

_GUARDRAIL = 0.01


def draft(tables: Sequence[Profile], chosen: Chosen | None = None) -> Draft:
    result, chosen = Draft(), chosen or Chosen()
    _refuse_unfit(tables, chosen)
    seen = find_exposures(tables, chosen, result.to_check)
    sources = {seen.table.name: Source(seen.table, seen.unit)}
    shared: Keys = {"source": seen.table.name}
    if seen.count:
        metrics = _metrics_of_totals(seen, seen.count, tables, result.to_check)
    else:
        found = routed_metrics(seen, tables, chosen, result.to_check)
        metrics = _metrics_of_events(found, sources, result.to_check)
        shared["segments"] = _segments(seen, found, sources[seen.table.name].used)
    shared["primary"] = primary = next(iter(metrics))
    sources[seen.table.name].used |= set(map(column_key, seen.where))
    for name, source in sources.items():
        own = seen if name == seen.table.name else None
        result.tables["sources", name] = source_keys(name, source, own, chosen, result)
    add_experiments(result, seen, shared, metrics, sources)
    result.guessed.append("metrics: " + ", ".join(f"{n} ({m['type']})" for n, m in metrics.items()))
    more = "less" if metrics[primary].get("better") else "more"
    result.to_check.append(
        f"{primary} decides, and {more} is better; else set `primary` or `better`"
    )
    return result


def _refuse_unfit(tables: Sequence[Profile], chosen: Chosen) -> None:
    if not tables:
        raise UsageError("these hold no rows.")
    for option, wanted in {"unit": chosen.units, "arm": chosen.arms, "time": chosen.times}.items():
        for name in (name for name in wanted if not any(t.column(name) for t in tables)):
            valid = [column.name for table in tables for column in table.columns]
            raise UsageError(f'--{option}: there is no column "{name}". {nearest(name, valid)}')
    if len(tables) == 1 and not any(map(is_person, tables[0].columns)):
        totals.refuse_side_by_side(tables[0])


def _metrics_of_totals(
    seen: Exposures, count: Column, tables: Sequence[Profile], notes: list[str]
) -> dict[str, Keys]:
    name, others = seen.table.name, [table.name for table in tables if table is not seen.table]
    if seen.experiment and len(seen.experiments) > MOST_EXPERIMENTS:
        raise UsageError(
            f"{name} is a catalogue of {len(seen.experiments):,} experiments. Give the rows of "
            "those to watch; or learn from all, with `liftwatch prior learn FILE --experiment "
            f"{seen.experiment.name} --arm {seen.arm.name} --units {count.name} "
            "--converters COLUMN`."
        )
    metrics = totals.metrics_of(seen.table, count, [count, seen.arm, seen.time, seen.experiment])
    if not metrics:
        beside = (
            f", and with no ids it cannot be joined to {wording.listed(others)}" if others else ""
        )
        raise UsageError(
            f'{name} holds totals of "{count.name}" but no count of converters{beside}. Add a '
            "column with the converters of each row, or give a file with a row for each "
            "exposed unit."
        )
    notes += [f"{other} is left out: totals cannot be joined to it" for other in others]
    return metrics


def _metrics_of_events(
    found: list[tuple[Metric, Route | None]], sources: dict[str, Source], notes: list[str]
) -> dict[str, Keys]:
    metrics: dict[str, Keys] = {}
    exposures = next(iter(sources))
    guarded = next((metric for metric, _ in found[1:] if metric.rank is Rank.MONEY), None)
    for metric, route in found:
        source = source_for(metric.table, route, sources, notes) if route else exposures
        where = metric.keys.get("where")
        read = [metric.keys.get("value"), *(where if isinstance(where, dict) else ())]
        sources[source].used |= {column_key(str(column)) for column in read if column}
        name = metric.name if metric.name not in metrics else f"{source}_{metric.name}"
        metrics[free(name, metrics)] = (
            {"type": metric.keys["type"], "source": source if source != exposures else None}
            | metric.keys
            | {"guardrail": _GUARDRAIL if metric is guarded else None}
        )
        notes += filter(None, [metric.note])
    if (primary := found[0][0]).rank is Rank.UNKNOWN:
        notes.append(f"nothing says that {primary.name} of {primary.table.name} is an outcome")
    return metrics


def _segments(
    seen: Exposures, found: list[tuple[Metric, Route | None]], used: set[str]
) -> list[str]:
    primary, route = found[0]
    converted = primary.rows
    if seen.unit and route:
        converted = seen.unit.ids.is_in(route.units.filter(converted).drop_nulls().implode())
    roles = {column.key for column in (seen.unit, seen.arm, seen.time, seen.experiment) if column}
    has_outcomes = any(m.table is seen.table and (m.rows & seen.rows).any() for m, _ in found)
    taken = used | roles | set(map(column_key, seen.where))
    segments = segments_of(seen, taken, converted.fill_null(False), has_outcomes)
    used |= {column.key for column in segments}
    return [column.name for column in segments]
