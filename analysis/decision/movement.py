"""When a metric that does not decide has clearly moved. No numpy: alerts read this too."""

from liftwatch.analysis import wording
from liftwatch.analysis.decision.open_look import Row
from liftwatch.analysis.design import Design

_LIKELY = 0.05
_FALSE_ALARMS = 0.01
"""At one look, shared among all the watched metrics."""


def clearly_worse(design: Design, row: Row, margin: float = 1) -> bool:
    """`row` is one of `trajectory`. A larger `margin` takes less to be clear.

    The data alone must say so. The prior must agree unless they are overwhelming, since the
    metrics are looked at again and again.
    """
    chance, level = row["conjugate_prob"], margin * _FALSE_ALARMS / max(len(design.watched), 2)
    if chance is None or chance > level or row["conjugate_risk"] <= design.rule.max_risk / margin:
        return False
    return bool(row["shrunk_prob"] <= margin * _LIKELY or chance <= level / 100)


def has_moved(design: Design, row: Row) -> bool:
    chance = row["shrunk_prob"]
    return chance is not None and (min(chance, 1 - chance) <= _LIKELY or clearly_worse(design, row))


def change_in_words(row: Row) -> str:
    """In the metric's own unit where a baseline near zero leaves the lift undefined."""
    if row["shrunk_lift"] is not None:
        word, columns = wording.lift, ("lift", "low", "high")
    else:
        word, columns = wording.difference, ("diff", "diff_low", "diff_high")
    value, low, high = (row[f"shrunk_{column}"] for column in columns)
    naive = row[f"naive_{columns[0]}"]
    beside = "" if naive is None else f"; the naive figure is {word(naive)}"
    return f"{word(value)} (95% interval {wording.interval(low, high, word)}){beside}"
