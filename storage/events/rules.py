"""What the settings say about one source's rows, as SQL over their text columns."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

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
_METHOD = 4  # raise it when the same text and settings come to give other rows


@dataclass(frozen=True)
class Rules:
    name: str
    source: Source
    experiments: Sequence[Experiment]
    """They say which columns to provide, and never which rows or files count."""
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
    def required(self) -> dict[str, str]:
        """The columns that every file needs, by the key of the source that names each."""
        keys = ("unit", "arm", "time", "id", "count", "alias")
        return {key: column_key(name) for key in keys if (name := getattr(self.source, key))}

    @cached_property
    def ids(self) -> list[str]:
        return sorted({self.required[k] for k in ("unit", "id", "alias") if k in self.required})

    @cached_property
    def people(self) -> dict[str, bool]:
        """The columns that say whose a row is, each with whether it holds aliases."""
        kinds = {"unit": bool(self.source.through), "alias": True}
        return {self.required[key]: kind for key, kind in kinds.items() if key in self.required}

    @cached_property
    def numbers(self) -> list[str]:
        return columns.number_columns(self.name, self.source, self.experiments)

    @cached_property
    def values(self) -> dict[str, str]:
        """The columns that metrics read as numbers, each with a test for their rows."""
        tests: dict[str, set[str]] = {}
        for experiment in self.experiments:
            for metric in experiment.metrics.values():
                if experiment.source_of(metric) == self.name:
                    test = f"{matches(metric.where)} and {in_experiment(experiment, metric)}"
                    for name in metric.number_columns.values():
                        tests.setdefault(column_key(name), set()).add(test)
        return {name: f"({' or '.join(sorted(tests[name]))})" for name in sorted(tests)}

    @cached_property
    def where_columns(self) -> list[str]:
        wheres = [e.where for e in self.experiments if e.source == self.name]
        for e in self.experiments:
            wheres += [m.where for m in e.metrics.values() if e.source_of(m) == self.name]
        return sorted({column_key(column) for where in wheres for column in where})

    @cached_property
    def named(self) -> list[str]:
        own = [e for e in self.experiments if e.source == self.name]
        segments = sorted(column_key(column) for e in own for column in e.segments)
        named = [*self.required.values(), *self.where_columns, *self.numbers, *segments]
        if self.source.cursor and not self.source.database:  # whose reader asks for it itself
            named.append(column_key(self.source.cursor))
        return list(dict.fromkeys(named))

    @property
    def wanted(self) -> str:
        """What the experiments want of the table. It is stored, to notice a change."""
        return json.dumps([self.named, self.values])

    @property
    def opened_with(self) -> str:
        return json.dumps({k: getattr(self.source, k) for k in ("delimiter", "encoding", "sheet")})

    @property
    def needs_rows_setting(self) -> bool:
        """Whether a unit's return in another file could mean two things."""
        source = self.source
        only_links = source.alias and not (source.time or source.arm)
        return bool(source.unit and not (source.id or source.rows or only_links))

    def number(self, name: str, is_typed: str) -> str:
        """A column as numbers. Where `decimal` does not tell the mark, it guesses a point."""
        is_told = f"({bool(self.source.decimal)} and not {is_typed})"
        comma = f"({is_told} and {self.source.decimal == ','})"
        return f"bounded(read_number({text_column(name)}, {comma}, {is_told}), {10**self.digits})"

    def parse(self, texts: str, day_first: str, numbers: Sequence[str], is_typed: str) -> str:
        """`texts`, a query with `file`, `line` and the named text columns, and what they give.

        That is `key`, `time`, `day_end`, `fine`, `time_form` and the columns `numbers`.
        """
        read = "".join(f", {self.number(n, is_typed)} as {number_column(n)}" for n in numbers)
        ids = [f"read_id({text}) as {text}" for text in map(text_column, self.ids)]
        numbered = f"select * {_replace(ids)} {read} from ({texts})"
        return f"""
            select *, {columns.key_expression(self.source)} as key
            from ({self._with_time(numbered, day_first)})
        """

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each way for a parsed row to be unreadable: its test, and the words for it."""
        for name in self.ids:
            what = "is a rounded number, which different ids share; export the column as text"
            yield f"has_lost_digits({text_column(name)})", describe(name, what)
        if time := self.source.time:
            yield "time is null", describe(time, "is not a time; see the source's `time_format`")
        if count := self.source.count:
            yield f"coalesce({number_column(count)} < 0, true)", describe(count, "is not a count")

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
        keys = ("timezone", "time_format", "decimal", "through", "ignore")
        return {
            "method": _METHOD,
            **self.required,
            **{key: getattr(self.source, key) for key in keys},
            "time_text": self._keeps_time_text,
            "returning": self.needs_rows_setting,
        }

    @property
    def _keeps_time_text(self) -> bool:
        others = [column for key, column in self.required.items() if key != "time"]
        return self.required.get("time") in [*others, *self.where_columns, *self.numbers]

    def _with_time(self, query: str, day_first: str) -> str:
        source = self.source
        if not source.time:
            return f"""select *, null::timestamp as time, null::timestamp as day_end,
                false as fine, null::utinyint as time_form from ({query})"""
        text = text_column(source.time)
        form = "null::utinyint" if self._keeps_time_text else times.form_of(text, source)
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


def _replace(columns: Sequence[str]) -> str:
    return f"replace ({', '.join(columns)})" if columns else ""


def describe(column: str, what: str) -> str:
    text = text_column(column)
    quoted = f"""'"' || left({text}, 80) || '" ' || {literal(what)}"""
    return f"{literal(column + ' ')} || coalesce({quoted}, 'is blank')"
