"""Counts beside the sums: what became of every row, and what the clock and the doubts need.

A tally has `fact`, `metric`, `source`, `label`, `arm`, `stratum`, `hour`, `rows` and `units`. The
facts are those of `doubts/facts.py`, "reason:" followed by each reason in `health`, and "segment:"
followed by each segment's number. All are sums over units, so an update takes out the units that it
touches and adds them again.
"""

from collections.abc import Iterator, Mapping

from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.counting.clock import HOUR, hour_of
from liftwatch.storage.counting.events import Rows
from liftwatch.storage.counting.outcomes import Outcomes, metrics_of
from liftwatch.storage.counting.relations import Relation
from liftwatch.storage.counting.units import Units, exposures_among
from liftwatch.storage.database import literal
from liftwatch.storage.events.columns import column_key, text_column
from liftwatch.storage.settings.definition import Definition

EMPTY = """select null::varchar as fact, null::varchar as metric, null::varchar as source,
    null::varchar as label, null::tinyint as arm, null::smallint as stratum,
    null::integer as hour, 0 as rows, 0 as units"""

_CURRENCY = r"[a-z]{0,2}\p{Sc}|[a-z]{3}|kr|zł|kč"
_CURRENCY_COLUMNS = ("currency", "currency_code")
_IN_THAT_CURRENCY = ("amount", "value", "total", "price", "revenue")  # unlike `amount_usd`
# Long ids are mostly random hexadecimal, whose letters say no more than its digits.
_ID_KIND = """if(is_long,
    regexp_replace(id_start, '[0-9a-fA-F]', '#', 'g') || '… (long)',
    regexp_replace(id_start, '[0-9]', '#', 'g') || '…')"""


def summed(*tallies: Relation, less: Relation | None = None) -> Relation:
    """One row for each thing that is counted."""
    parts = [EMPTY, *(f"from {tally}" for tally in tallies)]
    parts += [f"select * replace (-rows as rows, -units as units) from {less}"] if less else []
    return f"""(
        select fact, metric, source, label, arm, stratum, hour,
            coalesce(sum(rows), 0)::bigint as rows, coalesce(sum(units), 0)::bigint as units
        from ({" union all by name ".join(parts)})
        group by all having sum(rows) <> 0 or sum(units) <> 0
    )"""


def tally_of(
    definition: Definition,
    rows: Mapping[str, Rows],
    events: Mapping[str, Relation],
    units: Units,
    outcomes: Outcomes,
) -> Relation:
    experiment = definition.experiment
    names = ", ".join(map(literal, experiment.metrics))
    sources = ", ".join(literal(experiment.source_of(m)) for m in experiment.metrics.values())
    by_metric = [*_of_candidates(definition, rows, outcomes), _of_matched(definition, outcomes)]
    return summed(
        _of_exposures(definition, events[experiment.source], units),
        *(
            f"""(
                select * replace ([{names}][metric + 1] as metric) from (
                    select coalesce([{sources}][metric + 1], {source}) as source, * from {part}
                )
            )"""
            for source, part in by_metric
        ),
    )


def _of_exposures(definition: Definition, events: Relation, units: Units) -> Relation:
    hour = hour_of("place") if definition.exposures.time else "null::integer"
    segments = (
        f"""
        union all by name
        select 'segment:{n}' as fact, segment_{n} as label, arm, stratum, count(*) as units
        from {units.enrolled} group by all
        """
        for n in range(len(definition.experiment.segments))
    )
    # If it holds outcomes too, its hours are counted with those.
    counts_hours = not metrics_of(definition, definition.experiment.source)
    return f"""(
        with hours as (select {hour} as hour, count(*) as n from {events} group by all),
        exposures as (
            select reason, if(reason = 'unknown_arm', label, null) as label, count(*) as n
            from {exposures_among(events, definition)} group by all
        ),
        units as (
            select arm, stratum, {hour} as hour, {_id_outline(definition)}, count(*) as n
            from {units.enrolled} group by all
        )
        select {literal(definition.experiment.source)} as source, * from (
            select unnest([{{fact: 'reason:unrelated', rows: n}},
                {{fact: 'rows', hour: hour, rows: if({counts_hours}, n, 0)}}], recursive := true)
            from hours
            union all by name
            select unnest([{{fact: 'reason:unrelated', rows: -n}},
                {{fact: 'reason:' || coalesce(reason, 'repeat_exposure'), label: label, rows: n}}
            ], recursive := true)
            from exposures
            union all by name
            select unnest([{{fact: 'reason:counted', rows: n}},
                {{fact: 'reason:repeat_exposure', rows: -n}},
                {{fact: 'enrolled', arm: arm, stratum: stratum, hour: hour, rows: n, units: n}},
                {{fact: 'id_kind', arm: arm, stratum: stratum, label: {_ID_KIND}, units: n}}
            ], recursive := true)
            from units
            {"".join(segments)}
        )
    )"""


def _of_candidates(
    definition: Definition, rows: Mapping[str, Rows], outcomes: Outcomes
) -> Iterator[tuple[str, Relation]]:
    """Whatever could count is taken for an orphan, until `_of_matched` finds its unit."""
    for source, candidates in outcomes.candidates.items():
        keys, facts = [], ["{fact: 'rows', hour: hour, rows: n}"]
        for number, metric in metrics_of(definition, source).items():
            reason, of = f"reason_{number}", f"metric: {number}"
            keys += [reason, f"{_currency(metric, rows[source], reason)} as currency_{number}"]
            facts += [
                f"""{{{of}, rows: n,
                    fact: 'reason:' || replace(coalesce({reason}, 'orphan'), 'blank', 'no')}}""",
                f"{{{of}, fact: 'orphan', hour: hour, rows: if({reason} is null, n, 0)}}",
                f"{{{of}, fact: 'related', hour: hour, rows: if({reason} <> 'no_value', 0, n)}}",
                f"""{{{of}, fact: 'currency', label: currency_{number},
                    rows: if(currency_{number} not in ('tru', 'yes'), n, 0)}}""",
            ]
        counts = f"""
            select {hour_of("epoch_us(time)")} as hour, {", ".join(keys)}, count(*) as n
            from {candidates} group by all
        """
        yield (
            literal(source),
            f"(select unnest([{', '.join(facts)}], recursive := true) from ({counts}))",
        )


def _of_matched(definition: Definition, outcomes: Outcomes) -> tuple[str, Relation]:
    counts = "count(*) as rows, count(distinct hash(unit)) as units"
    return (
        "null",
        f"""(
        with hours as (
            select metric, reason, twin, arm, {hour_of("earliest")} as hour, {counts}
            from {outcomes.matched}
            where reason not in ('near_match', 'unreadable_value', 'blank_value') group by all
        ),
        kinds as (
            select metric, arm, stratum, {_id_outline(definition)}, {counts}
            from {outcomes.matched} where reason = 'counted' group by all
        ),
        lost as (
            select metric, arm, stratum, unit, reason as fact,
                if(reason = 'before_exposure', ['ever', 'day'], [null]) as labels, latest, place
            from {outcomes.matched}
            where reason = 'before_exposure' or (coalesce(latest >= place, true) and (
                reason in ('unreadable_value', 'blank_value')
                or (reason = 'near_match' and unit not in (
                    select unit from {outcomes.matched} where reason <> 'near_match'))
            ))
        )
        select metric, unnest([
            {{fact: 'reason:' || reason, rows: rows,
                label: if(twin and reason = 'counted', 'twin', null)}},
            {{fact: 'reason:orphan', rows: -rows}},
            {{fact: 'orphan', hour: hour, rows: -rows}},
            if(reason = 'before_exposure', null,
                {{fact: 'matched', arm: arm, hour: hour, rows: rows, units: units}})
        ], recursive := true)
        from hours
        union all by name
        select metric, 'id_kind' as fact, {_ID_KIND} as label, arm, stratum, rows, units
        from kinds
        union all by name
        select metric, replace(fact, 'unreadable_value', 'unreadable') as fact, label, arm,
            stratum, {counts}
        from (select *, unnest(labels) as label from lost)
        where label is distinct from 'day' or latest >= place - {24 * HOUR}
        group by all
    )""",
    )


def _id_outline(definition: Definition) -> str:
    unit = "unit" if definition.exposures.unit else "''"
    return f"left({unit}, 2) as id_start, (strlen({unit}) >= 12) as is_long"


def _currency(metric: Metric, rows: Rows, reason: str) -> str:
    """From the amount's own text, or else from a column that names the currency."""
    if not (metric.value and metric.reads_amounts):
        return "null::varchar"
    text = text_column(metric.value)
    marked = f"nullif(regexp_extract(lower({text}), '{_CURRENCY}'), '')"
    found = [f"if({text} < 'A' and try_cast({text} as double) is not null, null, {marked})"]
    if column_key(metric.value) in _IN_THAT_CURRENCY:
        found += [f"lower({text_column(c)})" for c in _CURRENCY_COLUMNS if c in rows.columns]
    return f"if({reason} is null, left(coalesce({', '.join(found)}), 8), null)"
