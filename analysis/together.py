"""Carries out many experiments' work in step, so that what they all need is done in one call.

Reading a source or starting the engine costs about the same for one experiment as for fifty. So a
piece of work is a generator, which yields what it needs and is sent the answers. It still reads
from top to bottom, and what one of them raises stops no other.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


class Ask(NamedTuple):
    answer_all: Callable[[list[Any]], Iterable[Any]]
    """Gives an answer for each item. Asks in which it is equal are answered together."""
    item: Any


Work = Generator[Sequence[Ask], list[Any], T]


def together(works: Iterable[Work[T]]) -> list[T | Exception]:
    """What each returned, or raised."""
    running = dict(enumerate(works))
    ended: dict[int, T | Exception] = {}
    answers: dict[int, Any] = dict.fromkeys(running)
    while answers:
        asks = {}
        for number in list(answers):
            work, given = running[number], answers.pop(number)
            failure = next((each for each in given or () if isinstance(each, Exception)), None)
            try:
                asks[number] = work.throw(failure) if failure else work.send(given)
            except StopIteration as end:
                ended[number] = end.value
            except Exception as error:
                ended[number] = error
        answers = _answer(asks)
    return [ended[number] for number in running]


class Shared(Generic[P, T]):
    """Makes a function of such a generator. Other work calls it by `yield from name.work(...)`."""

    def __init__(self, work: Callable[P, Work[T]]) -> None:
        self.work, self.__doc__ = work, work.__doc__

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> T:
        [result] = together([self.work(*arguments, **named)])
        if isinstance(result, Exception):
            raise result
        return result


def _answer(asks: dict[int, Sequence[Ask]]) -> dict[int, list[Any]]:
    answers: dict[int, list[Any]] = {number: [None] * len(own) for number, own in asks.items()}
    alike = defaultdict(list)
    for number, own in asks.items():
        for index, ask in enumerate(own):
            alike[ask.answer_all].append((number, index))
    for answer_all, places in alike.items():
        items = [asks[number][index].item for number, index in places]
        for (number, index), answer in zip(places, _apart(answer_all, items), strict=True):
            answers[number][index] = answer
    return answers


def _apart(answer_all: Callable[[list[Any]], Iterable[Any]], items: list[Any]) -> list[Any]:
    """If the call fails, it is tried on halves, until the items that cause it stand alone."""
    try:
        return list(answer_all(items))
    except Exception as error:
        if len(items) == 1:
            return [error]
    half = len(items) // 2
    return _apart(answer_all, items[:half]) + _apart(answer_all, items[half:])
