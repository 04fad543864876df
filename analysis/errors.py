"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class LiftwatchError(Exception):
    """Some work failed. The message names the cause and the remedy."""

    exit_code = 1


class PassingError(LiftwatchError):
    """A moment may cure it, as with a held lock or a network disk."""


class UsageError(LiftwatchError, ValueError):
    """The arguments or the project file are wrong, so trying again cannot help."""

    exit_code = 2


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the valid one most like it."""
    by_lower = {choice.lower(): choice for choice in valid}
    if not by_lower:
        return "There is none yet."
    [closest] = get_close_matches(name.lower(), by_lower, n=1, cutoff=0)
    return f'Did you mean "{by_lower[closest]}"?'
