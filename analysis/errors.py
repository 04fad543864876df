"""Errors that are shown to the user as a message, without a traceback."""

import re
from collections.abc import Iterable

_MOST_LISTED = 30


class LiftwatchError(Exception):
    """Some work failed. The message names the cause and the remedy."""

    exit_code = 1


class PassingError(LiftwatchError):
    """A moment may cure it, as with a held lock or a network disk."""


class UsageError(LiftwatchError, ValueError):
    """The arguments or the project file are wrong, so trying again cannot help."""

    exit_code = 2


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong name to a valid one that is near it, or else to all."""
    choices = list(dict.fromkeys(valid))
    if not choices:
        return "There is none yet."
    near = {choice: gap for choice in choices if (gap := _gap(name, choice)) is not None}
    if near:
        return f'Did you mean "{min(near, key=lambda choice: near[choice])}"?'
    # Anything but plain names may be a row of data that was taken for a header.
    if len(choices) > _MOST_LISTED or not all(re.fullmatch(r"[^\W\d][\w .-]*", c) for c in choices):
        return "None is spelled like it."
    return f"Choose from: {', '.join(choices)}."


def _gap(name: str, choice: str) -> int | None:
    """How far apart they are, if one is a slip for the other, its start or its last words."""
    short, long = sorted((re.findall(r"[^\W_]+", each.lower()) for each in (name, choice)), key=len)
    one, other = sorted(("".join(short), "".join(long)), key=len)
    slips = 1 if len(other) < 8 else 2
    for allowed in range(slips + 1):
        if _is_within(one, other, allowed):
            return allowed
    if len(one) >= 4 and (other.startswith(one) or long[-len(short) :] == short):
        return slips + len(other) - len(one)
    return None


def _is_within(one: str, other: str, slips: int) -> bool:
    """A slip is a letter left out, added or changed, or two letters swapped."""
    if one == other or not slips or abs(len(one) - len(other)) > slips:
        return one == other
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    mended = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    mended += [(one[2:], other[2:])] if one[:2] == other[1::-1] else []
    return any(_is_within(*pair, slips - 1) for pair in mended)
