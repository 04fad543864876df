"""Watches running A/B tests and says when a choice has become low-risk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liftwatch.analysis.errors import LiftwatchError
    from liftwatch.counts import estimate
    from liftwatch.project import Project

__all__ = ["LiftwatchError", "Project", "estimate"]

# Loaded on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "LiftwatchError": "liftwatch.analysis.errors",
    "Project": "liftwatch.project",
    "estimate": "liftwatch.counts",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftwatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
