"""Priors on the effect. Every family is a weighted set of normal scales."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """`sd` is the standard deviation of the log ratio between two arms; `weights` sum to one."""

    sd: tuple[float, ...]
    weights: tuple[float, ...]


DEFAULT_PRIOR = Prior(sd=(0.003, 0.015, 0.06, 0.25, 1.0), weights=(0.35, 0.25, 0.22, 0.16, 0.02))


def prior_from_table(table: Mapping[str, object] | None) -> Prior:
    """The prior that a `prior` table of the project file describes."""
    return DEFAULT_PRIOR if table is None else Prior((table["sd"],), (1.0,))


def beta_from_setting(setting: object) -> tuple[float, float]:
    """The Beta(a, b) that a `conjugate_prior` setting names."""
    return (1.0, 1.0)
