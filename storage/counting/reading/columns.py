"""What an experiment needs of each event, as SQL. `Events` holds the values under the same SQL."""

from collections.abc import Iterator, Mapping

from liftwatch.analysis.keys import Test
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.counting.reading.rows import Rows
from liftwatch.storage.events.columns import (
    column_key,
    is_plain_number,
    is_unreadable,
    matches,
    number_column,
    text_column,
)
from liftwatch.storage.settings.definition import Definition

# A time stands for its whole precision: a day, a minute, a second or a millisecond.
LATEST = """coalesce(epoch_us(day_end), epoch_us(time) + case
    when not fine then 999999 when epoch_us(time) % 1000 = 0 then 999 else 0 end, 0)"""

_CURRENCY = r"[a-z]{0,2}\p{Sc}|[a-z]{3}|kr|zł|kč"
_CURRENCY_COLUMNS = ("currency", "currency_code")
_IN_THAT_CURRENCY = ("amount", "value", "total", "price", "revenue")  # unlike `amount_usd`


def wanted(definition: Definition, rows: Rows) -> Iterator[str]:
    experiment = definition.experiment
    if rows.name == experiment.source:
        yield text_column(rows.source.arm or "")
        yield from _tested(experiment.where)
        yield from map(covariate, experiment.covariates)
        yield from map(segment, experiment.segments)
    yield from [is_number(rows)] if rows.source.through else []
    for metric in experiment.metrics_of(rows.name).values():
        yield from _tested(metric.where)
        yield from map(is_unreadable, metric.number_columns.values())
        yield from [LATEST] if rows.source.time else []
        yield from [number_column(metric.value)] if metric.value else []
        yield from filter(None, [currency(metric, rows)])


def within_bounds(column: str, test: Test) -> str:
    return matches({column: test.model_copy(update={"among": None, "other_than": None})})


def is_number(rows: Rows) -> str:
    return is_plain_number(text_column(rows.source.unit or ""))


def covariate(column: str) -> str:
    return f"coalesce({number_column(column)}::varchar::double, 'nan')"


def segment(column: str) -> str:
    return f"coalesce(left({text_column(column)}, 80), '(blank)')"


def currency(metric: Metric, rows: Rows) -> str | None:
    """From the amount's own text, or else from a column that names the currency."""
    if not (metric.value and metric.reads_amounts):
        return None
    text = text_column(metric.value)
    marked = f"nullif(regexp_extract(lower({text}), '{_CURRENCY}'), '')"
    found = [f"if({text} < 'A' and try_cast({text} as double) is not null, null, {marked})"]
    if column_key(metric.value) in _IN_THAT_CURRENCY:
        found += [f"lower({text_column(c)})" for c in _CURRENCY_COLUMNS if c in rows.columns]
    return f"left(coalesce({', '.join(found)}), 8)"


def _tested(where: Mapping[str, Test]) -> Iterator[str]:
    for column, test in where.items():
        yield from [text_column(column)] if test.among or test.other_than else []
        yield from [within_bounds(column, test)] if test.bounds else []
        yield from [is_blank(column)] if test.bounds else []


def is_blank(column: str) -> str:
    return f"({text_column(column)} is null)"
