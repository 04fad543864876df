"""How a source's rows are laid out in the store.

Each source has one table, `events_table(source)`, with these columns:

    file     INTEGER    the row of `files` that it came from; a later file has a higher id
    line     BIGINT     its order within that file; set only in sources without a time column
    added    INTEGER    the batch from which it counts; NULL while it is set aside
    removed  INTEGER    the batch that took it back, else NULL
    key      UBIGINT    `key_expression`: narrows a search, but never decides identity
    time     TIMESTAMP  in UTC; for a date, the day's first instant in the source's zone
    day_end  TIMESTAMP  the last instant of a date, an hour or a minute; NULL if seconds are written
    fine     BOOLEAN    whether the time is written finer than a second
    text_column(name)   VARCHAR for every column of its files, trimmed; NULL where blank
    number_column(name) DECIMAL(38, 15) for each of `number_columns`; NULL unless readable

The text of its `unit`, `alias` and `id` is as `read_id` in formats/ids.sql gives it, so NULL for a
placeholder. A row without a unit is present like any other.
The source's time column need not be kept as text where `time` says all that it said.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from liftwatch.analysis.keys import Test
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.database import identifier, literal
from liftwatch.storage.settings.tables import Experiment, Source

NUMBER = "decimal(38, 15)"

_NO_VALUE = r"na n/a n.a. #n/a <na> null (null) none nil \n - – —".split()  # noqa: SIM905


def column_key(name: str) -> str:
    """What stays the same when a header is saved in another case or spacing."""
    return re.sub(r"[\s_]+", "_", name.strip().lower())


def events_table(source: str) -> str:
    return f"store.main.{identifier(f'events:{source}')}"


def text_column(name: str) -> str:
    return identifier(f"text:{column_key(name)}")


def number_column(name: str) -> str:
    return identifier(f"number:{column_key(name)}")


def unspelled(sql_text: str) -> str:
    """SQL that gives `3` and `3.00` alike, in any column, whether or not a metric reads it."""
    return f"coalesce(try_cast({sql_text} as {NUMBER})::varchar, {sql_text})"


def is_unreadable(name: str) -> str:
    """SQL: whether a number column's text is neither a number nor a way to say "no value"."""
    has_text = f"coalesce(not {means_no_value(text_column(name))}, false)"
    return f"({number_column(name)} is null and {has_text})"


def means_no_value(sql_text: str) -> str:
    return f"lower({sql_text}) in ({', '.join(map(literal, _NO_VALUE))})"


def loose_id(sql_text: str) -> str:
    """SQL for an id without what an export may lose: its letter case and its leading zeros."""
    lower = f"lower({sql_text})"
    return f"if(prefix({sql_text}, '0'), ltrim({lower}, '0'), {lower})"  # trimming is slow


def is_plain_number(sql_text: str) -> str:
    """SQL. Ids of two kinds can be equal only if they are: the account 17 is not the user 17."""
    return f"(try_cast({sql_text} as hugeint) is not null)"


def is_ignored(source: Source, column: str) -> bool:
    """Also the fields within an ignored one, and a second column of its name."""
    key = re.sub(r"_\(\d+\)$", "", column_key(column))
    return f"{key}.".startswith(tuple(f"{column_key(name)}." for name in source.ignore))


def key_expression(source: Source) -> str:
    """A hash shared by all the rows that can belong to one unit, or to ids that look alike."""
    nameless = "hash(time)" if source.time else "hash(file, line)"
    if unit := source.unit or source.id:
        return f"if({text_column(unit)} is null, {nameless}, {id_key(text_column(unit))})"
    return nameless


def id_key(sql_text: str) -> str:
    return f"hash({loose_id(sql_text)})"


def number_columns(name: str, source: Source, experiments: Iterable[Experiment]) -> list[str]:
    """The columns of source `name` that are read as numbers."""
    wanted = [source.count]
    for experiment in experiments:
        wanted += experiment.number_columns.values() if experiment.source == name else []
        for metric in experiment.metrics.values():
            if experiment.source_of(metric) == name:
                wanted += metric.number_columns.values()
    return sorted({column_key(column) for column in wanted if column})


def matches(where: Mapping[str, Test]) -> str:
    """SQL for a `where` table. Letter case does not matter, and it is never NULL."""
    tests = []
    for column, test in where.items():
        text = f"coalesce(lower({text_column(column)}), '')"
        for operator, values in (("in", test.among), ("not in", test.other_than)):
            listed = ", ".join(literal(lower(value)) for value in spellings(values or ()))
            tests += [f"{text} {operator} ({listed})"] if values else []
        for operator, limit in test.bounds.items():
            # As a decimal, or 19.99 would be just under 19.99.
            bound = f"{literal(min(max(limit, -1e21), 1e21))}::{NUMBER}"
            tests.append(f"coalesce({number_column(column)} {operator} {bound}, false)")
    return f"({' and '.join(tests) or 'true'})"


def in_experiment(experiment: Experiment, metric: Metric) -> str:
    """SQL: is this row of the metric's source free of another experiment's mark?"""
    tests = [
        f"({text_column(column)} is null or {matches({column: values})})"
        for column, values in inherited(experiment, metric).items()
    ]
    return " and ".join(tests) or "true"


def inherited(experiment: Experiment, metric: Metric) -> Mapping[str, Test]:
    """In the experiment's own source its `where` holds for outcomes too, where they are not blank.

    The metric's `where` goes first in the columns that it names.
    """
    own = experiment.where if experiment.source_of(metric) == experiment.source else {}
    overridden = set(map(column_key, metric.where))
    return {column: test for column, test in own.items() if column_key(column) not in overridden}


def spellings(values: Sequence[str]) -> list[str]:
    same = {"true": ["true", "t", "yes", "y", "1"], "false": ["false", "f", "no", "n", "0"]}
    return [text for value in values for text in same.get(value.lower(), [value])]


def lower(text: str) -> str:
    """As DuckDB's does: letter for letter, whatever stands beside it."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)
