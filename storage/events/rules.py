"""What the settings say about one source's rows, as SQL over their text columns."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.database import literal
from liftwatch.storage.events import columns
from liftwatch.storage.events.columns import (
    column_key,
    in_experiment,
    matches,
    number_column,
    text_column,
)
from liftwatch.storage.formats import times
from liftwatch.storage.settings.tables import Experiment, Source

_AHEAD = timedelta(hours=48)
_METHOD = 2  # raise it when the same text and settings come to give other rows


@dataclass(frozen=True)
class Rules:
    name: str
    source: Source
    experiments: Sequence[Experiment]
    now: datetime

    @property
    def table(self) -> str:
        return columns.events_table(self.name)

    @property
    def horizon(self) -> str:
        """Rows after this time are held back."""
        return f"timestamp {literal(self.now + _AHEAD)}"

    @property
    def live(self) -> str:
        """The table with a `where` for the rows that count, now or once they are due."""
        return f"{self.table} where removed is null and (added >= 0 or time > {self.horizon})"

    @property
    def digits(self) -> int:
        """A number may have this many before the point. Sums of squares need more than events."""
        return 20 if self.source.count else 14

    @cached_property
    def enrolling(self) -> list[Experiment]:
        return [experiment for experiment in self.experiments if experiment.source == self.name]

    @cached_property
    def metrics(self) -> list[tuple[Experiment, Metric]]:
        return [
            (experiment, metric)
            for experiment in self.experiments
            for metric in experiment.metrics.values()
            if experiment.source_of(metric) == self.name
        ]

    @cached_property
    def numbers(self) -> list[str]:
        return columns.number_columns(self.name, self.source, self.experiments)

    @cached_property
    def required(self) -> dict[str, str]:
        """The columns that every file needs, by the key of the source that names each."""
        keys = ("unit", "arm", "time", "id", "count")
        return {key: column_key(name) for key in keys if (name := getattr(self.source, key))}

    @cached_property
    def ids(self) -> list[str]:
        return sorted({self.required[key] for key in ("unit", "id") if key in self.required})

    @cached_property
    def _wheres(self) -> list[dict[str, list[str]]]:
        return [e.where for e in self.enrolling] + [metric.where for _, metric in self.metrics]

    @cached_property
    def where_columns(self) -> list[str]:
        return sorted({column_key(column) for where in self._wheres for column in where})

    @cached_property
    def sought(self) -> list[str]:
        """The arms and the `where` values."""
        lists = [values for where in self._wheres for values in where.values()]
        return [value for values in (*lists, *(e.arms for e in self.enrolling)) for value in values]

    @cached_property
    def named(self) -> list[str]:
        return list(dict.fromkeys([*self.required.values(), *self.where_columns, *self.numbers]))

    @property
    def opened_with(self) -> str:
        return json.dumps({k: getattr(self.source, k) for k in ("delimiter", "encoding", "sheet")})

    @property
    def needs_rows_setting(self) -> bool:
        """Whether a unit's return in another file could mean two things."""
        source = self.source
        return bool(source.unit and not source.id and not source.rows and self.metrics)

    @cached_property
    def exposure(self) -> str:
        return _any([matches(experiment.where) for experiment in self.enrolling])

    @cached_property
    def used(self) -> str:
        """Whether some experiment or metric would use a row. With none yet, any row may be."""
        tests = [matches(experiment.where) for experiment in self.enrolling]
        return _any([*tests, *(self._outcome(*reader) for reader in self.metrics)] or ["(true)"])

    @cached_property
    def outcome(self) -> str:
        """Whether some metric would use a row."""
        return _any([self._outcome(*reader) for reader in self.metrics])

    def judged(self, column: str) -> str:
        """Whether a row's value in a number column matters."""
        if column == self.required.get("count"):
            return self.used
        return _any(
            [
                self._outcome(experiment, metric)
                for experiment, metric in self.metrics
                for name in metric.number_columns.values()
                if column_key(name) == column
            ]
        )

    def parse(self, texts: str, day_first: str, comma: str) -> str:
        """`texts`, a query with `file`, `line` and the named text columns, and what they give.

        That is `key`, `time`, `day_end`, `fine`, `time_form` and the number columns.
        """
        strict = self.source.decimal is not None
        numbers = "".join(
            f", read_number({text_column(name)}, {comma}, {strict}) as {number_column(name)}"
            for name in self.numbers
        )
        bounded = [
            f"if(abs({number}) <= {10**self.digits}, {number}, null) as {number}"
            for number in map(number_column, self.numbers)
        ]
        ids = [f"read_id({text}) as {text}" for text in map(text_column, self.ids)]
        numbered = f"select * {_replace(ids)} {numbers} from ({texts})"
        return f"""
            select * {_replace(bounded)}, {columns.key_expression(self.source)} as key
            from ({self._with_time(numbered, day_first)})
        """

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each way for a parsed row to be unreadable: its test, and the words for it."""
        for name in self.ids:
            what = "is a rounded number, which different ids share; export the column as text"
            yield f"has_lost_digits({text_column(name)})", _describe(name, what)
        if time := self.source.time:
            yield "time is null", _describe(time, "is not a time; see the source's `time_format`")
        for name in self.numbers:
            number = number_column(name)
            if name == self.required.get("count"):
                wrong, what = f"coalesce({number} < 0, true)", "is not a count"
            else:
                wrong = columns.is_unreadable(name)
                what = f"is not a number, or is past 1e{self.digits}"
            yield f"({wrong} and {self.judged(name)})", _describe(name, what)

    def readable(self, stored: Collection[str]) -> str:
        """Whether a parsed row with the text columns `stored` can count, sooner or later."""
        tests = [test for test, _ in self.faults()]
        if not self.source.time:
            tests.append(blank(stored))
        return f"not ({' or '.join(tests)})"

    def counts(self, stored: Collection[str]) -> str:
        due = f"time <= {self.horizon}" if self.source.time else "true"
        return f"({self.readable(stored)} and {due})"

    def describe(self) -> dict[str, object]:
        """All that decides what stored text gives. It is stored, to notice a change."""
        keys = ("timezone", "time_format", "decimal")
        return {
            "method": _METHOD,
            **self.required,
            **{key: getattr(self.source, key) for key in keys},
            "where": self.where_columns,
            "used": self.used,
            "numbers": {name: self.judged(name) for name in self.numbers},
            "returning": self.needs_rows_setting,
        }

    def _with_time(self, query: str, day_first: str) -> str:
        source = self.source
        if not source.time:
            return f"""select *, null::timestamp as time, null::timestamp as day_end,
                false as fine, null::utinyint as time_form from ({query})"""
        text = text_column(source.time)
        others = [column for key, column in self.required.items() if key != "time"]
        shared = self.required["time"] in [*others, *self.where_columns, *self.numbers]
        form = "null::utinyint" if shared else times.form_of(text, source)
        time = f"if(form is null, {times.instant('iso', source)}, try_cast({text} as timestamp))"
        is_time = times.is_plausible("instant")
        # One step a value: DuckDB works out an alias anew at each use within a step.
        return f"""
            with formed as (select *, {form} as form from ({query})),
            respelled as (
                select *, if(form is null, {times.as_iso(text, source, day_first)}, null) as iso
                from formed
            ),
            timed as (select *, {time} as instant from respelled)
            select * exclude (form, iso, instant)
                    replace (if(form is not null and {is_time}, null, {text}) as {text}),
                if({is_time}, instant, null) as time,
                if({is_time}, form, null) as time_form,
                {times.day_end("iso", "instant", source)} as day_end,
                coalesce({times.has_fraction("form")}, contains(iso, '.'), false) as fine
            from timed
        """

    def _outcome(self, experiment: Experiment, metric: Metric) -> str:
        return f"{matches(metric.where)} and {in_experiment(experiment, metric)}"


def blank(stored: Collection[str]) -> str:
    """Whether a parsed row has nothing in any of the text columns `stored`."""
    return f"({' and '.join(['time is null', *(f'{text_column(c)} is null' for c in stored)])})"


def by_part(values: Mapping[int, int], kind: str) -> str:
    """SQL for the value of each row's `part`. A join need not keep the rows in order."""
    if len(distinct := set(values.values())) <= 1:
        return f"{int(max(distinct, default=0))}::{kind}"
    first = min(values)
    listed = [int(values.get(part, 0)) for part in range(first, max(values) + 1)]
    return f"('{listed}'::integer[])[part - {first - 1}]::{kind}"


def _any(tests: Sequence[str]) -> str:
    return "true" if "(true)" in tests else f"({' or '.join(sorted(set(tests))) or 'false'})"


def _replace(columns: Sequence[str]) -> str:
    return f"replace ({', '.join(columns)})" if columns else ""


def _describe(column: str, what: str) -> str:
    text = text_column(column)
    quoted = f"""'"' || left({text}, 80) || '" ' || {literal(what)}"""
    return f"{literal(column + ' ')} || coalesce({quoted}, 'is blank')"
