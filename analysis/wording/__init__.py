"""Numbers as people read them, worded alike in reasons, alerts, the terminal and the report.

Shares and lifts come in as fractions. None and NaN come out as a dash. No numpy here.
"""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import wraps

MISSING = "–"


def _dash_if_undefined(word: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(word)
    def guarded(value: float | None) -> str:
        return MISSING if value is None or not math.isfinite(value) else word(value)

    return guarded


def _significant(value: float, digits: int) -> str:
    """At least `digits` significant digits, and never an exponent."""
    magnitude = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}" if value else "0"


@_dash_if_undefined
def lift(value: float) -> str:
    """A signed relative change: +442%, -3.5%, +0.24%, 0.00%."""
    size = abs(100 * value)
    if size < 0.005:
        return "0.00%"
    decimals = 2 if size < 0.995 else 1 if size < 99.95 else 0
    return f"{100 * value:+,.{decimals}f}%"


@_dash_if_undefined
def chance(value: float) -> str:
    """A probability, never rounded to certainty: 96.6%, >99.9%, <0.1%."""
    if value >= 0.9995:
        return ">99.9%"
    return "<0.1%" if value <= 0.0005 else f"{value:.1%}"


@_dash_if_undefined
def risk(value: float) -> str:
    """An expected loss as a share of the baseline: 23%, 0.29%, <0.001%."""
    return "<0.001%" if value < 0.95e-5 else f"{_significant(100 * value, 2)}%"


@_dash_if_undefined
def percent(value: float) -> str:
    """A measured rate or share: 19.0%, 3.92%, 0.500%."""
    return f"{_significant(100 * value, 3)}%"


@_dash_if_undefined
def threshold(value: float) -> str:
    """A share that the user set, with the digits that they gave: 95%, 0.25%."""
    text = _significant(100 * value, 6)
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text}%"


@_dash_if_undefined
def count(value: float) -> str:
    """A whole number: 24,343."""
    return f"{value:,.0f}"


@_dash_if_undefined
def amount(value: float) -> str:
    """A value in the metric's own unit: 82,146, 3.375, 0.01250."""
    return _significant(value, 4)


@_dash_if_undefined
def difference(value: float) -> str:
    """A signed difference in the metric's own unit: +0.0163, -1.16."""
    return f"{'+' if value > 0 else ''}{_significant(value, 3)}"


@_dash_if_undefined
def p_value(value: float) -> str:
    """0.215, 0.00042, <0.0001."""
    if value < 0.0001:
        return "<0.0001"
    return f"{value:.3f}" if value >= 0.01 else _significant(value, 2)


@_dash_if_undefined
def days(value: float) -> str:
    """A span given in days, in the unit that suits it: 7 days, 1.5 days, 6 hours, 1 minute."""
    units = (("day", 1), ("hour", 24), ("minute", 1440))
    name, per_day = next((unit for unit in units if value * unit[1] >= 1), units[-1])
    size = value * per_day
    text = f"{size:,.{int(size < 10)}f}".removesuffix(".0")
    return f"{text} {name}{'' if text == '1' else 's'}"


def interval(
    low: float | None, high: float | None, word: Callable[[float | None], str] = lift
) -> str:
    """+4.3% to +26.8%. Pass `difference` as `word` for absolute values."""
    ends = word(low), word(high)
    return MISSING if MISSING in ends else " to ".join(ends)


def with_interval(
    value: float | None,
    low: float | None,
    high: float | None,
    word: Callable[[float | None], str] = lift,
) -> str:
    """+15.4% (+4.3% to +26.8%), or the value alone where it has no interval."""
    ends = interval(low, high, word)
    return word(value) if ends == MISSING else f"{word(value)} ({ends})"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def listed(items: Sequence[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
