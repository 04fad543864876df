"""The types of value that the project file's keys take, and what a change to a key affects."""

import math
import re
from datetime import date, timedelta
from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from liftwatch.analysis.priors.families import prior_from_table

Key = tuple[str | int, ...]
Mistake = tuple[Key, str]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = r"^(\d{1,9}(?:\.\d+)?) ?([smhdw])$"
_LONGEST = timedelta(days=36500)


def _duration(value: Any) -> timedelta:
    if value in (0, "0"):
        return timedelta(0)
    match = re.match(_DURATION, value) if isinstance(value, str) else None
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > _LONGEST.total_seconds():
        raise ValueError('write a duration such as "90s", "15m", "12h", "7d" or "2w"')
    return timedelta(seconds=seconds)


def _text(value: Any) -> str:
    """Data is matched as text, so `1` in the project file means "1"."""
    if not isinstance(value, str | int | float | date):
        raise ValueError("write text, a number, true or false")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _prior(table: dict[str, Any]) -> dict[str, Any]:
    prior_from_table(table)
    return table


def _guardrail(value: Any) -> Any:
    if not (value is False or (type(value) in (int, float) and 0 < value <= 1)):
        raise ValueError("write a share above 0 and up to 1, such as 0.01; or false")
    return value


_SCALARS = ["string", "number", "boolean"]
Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": _SCALARS})]
Texts = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_listed),
    WithJsonSchema({"type": [*_SCALARS, "array"]}),
]
Column = Annotated[str, Field(min_length=1)]
_READ_AS_NUMBER = object()
NumberColumn = Annotated[Column | None, _READ_AS_NUMBER]
NumberColumns = Annotated[list[Column], _READ_AS_NUMBER]
Duration = Annotated[
    timedelta, BeforeValidator(_duration), WithJsonSchema({"type": "string", "pattern": _DURATION})
]
Span = Annotated[Duration, Field(gt=timedelta(0))]
Positive = Annotated[float, Field(gt=0)]
Guardrail = Annotated[Literal[False] | Positive, BeforeValidator(_guardrail)]
PriorTable = Annotated[dict[str, Any], AfterValidator(_prior)]


class Affects(IntEnum):
    """What must be worked out again when a key changes. Each includes those below it."""

    NOTHING = 0
    ESTIMATES = 1
    COUNTS = 2


def key(
    description: str, default: Any = None, affects: Affects = Affects.COUNTS, **limits: Any
) -> Any:
    """Unless it says otherwise a key causes a recount, which is never wrong."""
    field = Field(default, description=description, **limits)
    field.metadata.append(affects)
    return field


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )

    @property
    def number_columns(self) -> dict[str, str]:
        """The columns that it reads as numbers, by the key that names each."""
        fields = type(self).model_fields
        named = {
            f"{name}.{column}" if isinstance(value, list) else name: column
            for name, value in self
            if value and _READ_AS_NUMBER in fields[name].metadata
            for column in _listed(value)
        }
        tests = getattr(self, "where", {}).items()
        return named | {f"where.{column}": column for column, test in tests if test.bounds}

    def affecting(self, least: Affects) -> list[tuple[str, Any]]:
        """Its keys that affect at least so much, with their values; likewise the tables in it."""

        def inner(value: Any) -> Any:
            if isinstance(value, dict) and all(isinstance(each, Table) for each in value.values()):
                return {name: table.affecting(least) for name, table in value.items()}
            return value

        fields = type(self).model_fields
        return [
            (name, inner(value))
            for name, value in self
            if min((m for m in fields[name].metadata if isinstance(m, Affects)), default=least)
            >= least
        ]


class Test(Table):
    """What a column must hold. A value or a list alone stands for `in`."""

    among: Texts | None = key("One of these values.", alias="in")
    other_than: Texts | None = key("None of these values.", alias="not")
    over: float | None = key("A number above this.", alias=">")
    at_least: float | None = key("A number from this up.", alias=">=")
    under: float | None = key("A number below this.", alias="<")
    at_most: float | None = key("A number up to this.", alias="<=")

    @property
    def bounds(self) -> dict[str, float]:
        """By operator."""
        limits = {">": self.over, ">=": self.at_least, "<": self.under, "<=": self.at_most}
        return {operator: limit for operator, limit in limits.items() if limit is not None}


def _test(value: Any) -> Any:
    known = [field.alias for field in Test.model_fields.values()]
    if not isinstance(value, dict):
        return {"in": list(map(_text, _listed(value)))}
    if not value or value.keys() - set(known):
        raise ValueError(
            f"write a value, a list, or a table with some of {', '.join(map(repr, known))}"
        )
    return value


class Window(NamedTuple):
    """Both are measured from a unit's enrolment, and included."""

    opens: timedelta
    closes: timedelta


def _window(value: Any) -> Window:
    ends = value if isinstance(value, list) else [0, value]
    window = Window(*map(_duration, ends)) if len(ends) == 2 else None
    if not (window and window.closes and window.opens <= window.closes):
        raise ValueError(
            'write how long it is, as "7d", or when it opens and closes, as ["7d", "8d"]'
        )
    return window


class Percentile(NamedTuple):
    share: float


def _cap(value: Any) -> float | Percentile:
    if type(value) in (int, float) and 0 < value < math.inf:
        return float(value)
    if isinstance(value, str) and re.fullmatch(r"[pP][5-9]\d(\.\d+)?", value):
        return Percentile(float(f"{value[1:]}e-2"))
    raise ValueError(
        'write a number greater than 0, or a percentile from "p50" up, such as "p99.9"'
    )


Where = dict[
    Column,
    Annotated[
        Test, BeforeValidator(_test), WithJsonSchema({"type": [*_SCALARS, "array", "object"]})
    ],
]
WindowKey = Annotated[Any, BeforeValidator(_window), WithJsonSchema({"type": ["string", "array"]})]
Cap = Annotated[Any, BeforeValidator(_cap), WithJsonSchema({"type": ["number", "string"]})]
