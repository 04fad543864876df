"""`wording` for whole columns: text for many looks at once."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis import wording
from liftwatch.analysis.totals import Floats


class Phrases(NamedTuple):
    """A text for each look, or one for all. Where it is not `said`, there is nothing to say."""

    text: NDArray[np.object_]
    said: Any = np.True_


Text = str | Phrases
NOTHING = Phrases(np.array([""], object), np.False_)


def say(template: str, *parts: Text) -> Phrases:
    """`template` with a part at each `{}`, where all are said. Users' names go in `parts`."""
    text, said = NOTHING.text, np.True_
    for words, part in zip_longest(template.split("{}"), map(_phrases, parts)):
        after = np.array([words], object)
        text, said = (
            (text + (after + part.text), said & part.said) if part else (text + after, said)
        )
    return Phrases(text, said)


def join(separator: str, *parts: Phrases) -> Phrases:
    """The parts that are said."""

    def add(so_far: Phrases, part: Phrases) -> Phrases:
        if not np.any(part.said):
            return so_far
        return either(Phrases(so_far.text + separator + part.text, so_far.said & part.said),
                      either(so_far, part))  # fmt: skip

    return reduce(add, parts, NOTHING)


def when(condition: Any, then: Text, otherwise: Text = NOTHING) -> Phrases:
    pairs = zip(_phrases(then), _phrases(otherwise), strict=True)
    return Phrases(*(np.where(condition, one, other) for one, other in pairs))


def either(first: Phrases, second: Phrases) -> Phrases:
    return when(first.said, first, second)


def names(listed: Sequence[str], index: NDArray[np.intp]) -> Phrases:
    return Phrases(np.array(listed, object)[index])


def counts(values: Floats) -> Phrases:
    return _each(values, wording.count)


def chances(values: Floats) -> Phrases:
    return _each(values.round(3), wording.chance)


def risks(values: Floats) -> Phrases:
    return _each(_to_digits(np.maximum(values, 1e-6), 2), wording.risk)


def percents(values: Floats) -> Phrases:
    return _each(_to_digits(values, 3), wording.percent)


def lifts(values: Floats) -> Phrases:
    return _each(values.round(6), wording.lift)


def differences(values: Floats) -> Phrases:
    return _each(_to_digits(values, 3), wording.difference)


def odds(values: Floats) -> Phrases:
    """Rounded down, so that odds short of a threshold never read as meeting it."""
    tenths = np.floor(10 * np.clip(values, 0.1, 1e9)) / 10
    return _each(tenths, lambda value: f"{value:,.1f}".removesuffix(".0") + " to 1")


def _each(values: Floats, word: Callable[[float], str]) -> Phrases:
    """Values come rounded to the digits shown, so few are distinct, and each is worded once."""
    distinct, position = np.unique(values, return_inverse=True)
    return names([word(value) for value in distinct.tolist()], position)


def _to_digits(values: Floats, digits: int) -> Floats:
    step = 10 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-12))) + 1 - digits)
    rounded: Floats = (values / step).round() * step
    return rounded


def _phrases(text: Text) -> Phrases:
    return Phrases(np.array([text], object)) if isinstance(text, str) else text
