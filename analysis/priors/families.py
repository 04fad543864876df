"""Priors on the effect. Every family is a weighted set of normal scales.

No numpy here: every command reads the project file, and most never estimate anything.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from numbers import Real
from typing import Any, TypeGuard

from liftwatch.analysis.errors import UsageError, nearest

MIN_SD, MAX_SD = 1e-6, 10.0
MAX_SCALES = 100
MIN_BETA, MAX_BETA = 0.01, 1e6
# Heavy tails are cut here: a standard deviation of 3 already expects twentyfold effects.
_WIDEST_OF_GRID = 3.0


@dataclass(frozen=True)
class Prior:
    """`sd` is the standard deviation of the log ratio between two arms; `weights` sum to one."""

    sd: tuple[float, ...]
    weights: tuple[float, ...]

    def scaled(self, factor: float) -> "Prior":
        """The same shape, with effects `factor` times as large."""
        return Prior(tuple(sd * factor for sd in self.sd), self.weights)

    def within(self, share: float) -> float:
        """The absolute log ratio that `share` of effects stay under."""

        def covered(size: float) -> float:
            parts = zip(self.sd, self.weights, strict=True)
            return sum(weight * math.erf(size / sd / math.sqrt(2)) for sd, weight in parts)

        return _solve(covered, share, min(self.sd) * 1e-9, max(self.sd) * 10)


DEFAULT_PRIOR = Prior(sd=(0.003, 0.015, 0.06, 0.25, 1.0), weights=(0.35, 0.25, 0.22, 0.16, 0.02))


def default() -> Prior:
    return DEFAULT_PRIOR


def normal(sd: float = 0.1) -> Prior:
    return Prior((sd,), (1.0,))


def student_t(scale: float = 0.05, df: float = 3.0) -> Prior:
    """A normal whose variance is scale² · df / χ²(df)."""
    return _grid(
        scale,
        lambda u: math.exp(-df * (u + math.expm1(-2 * u) / 2)),
        step=min(0.5, 0.8 / math.sqrt(df)),
    )


def horseshoe(scale: float = 0.02) -> Prior:
    """A normal whose standard deviation is half-Cauchy with this scale."""
    return _grid(scale, lambda u: 1 / math.cosh(u), step=0.7)


def spike_slab(spike_sd: float = 0.003, slab_sd: float = 0.2, slab_weight: float = 0.2) -> Prior:
    if slab_weight >= 1:
        raise UsageError(f"prior: slab_weight must be below 1, not {slab_weight:g}.")
    return Prior((spike_sd, slab_sd), (1 - slab_weight, slab_weight))


def mixture(sd: Sequence[float], weights: Sequence[float]) -> Prior:
    if len(sd) != len(weights):
        raise UsageError(f"prior: sd has {len(sd)} values and weights has {len(weights)}.")
    if not any(weights):
        raise UsageError("prior: at least one of weights must be above 0.")
    if not all(sd):
        raise UsageError("prior: every sd must be above 0. For a spike, write 0.001.")
    kept = [(scale, weight) for scale, weight in zip(sd, weights, strict=True) if weight]
    total = math.fsum(weights)
    return Prior(tuple(scale for scale, _ in kept), tuple(weight / total for _, weight in kept))


FAMILIES: Mapping[str, Callable[..., Prior]] = {
    family.__name__: family
    for family in (default, normal, student_t, horseshoe, spike_slab, mixture)
}


def prior_from_table(table: Mapping[str, object] | None) -> Prior:
    """The prior that a `prior` table of the project file describes."""
    if table is None:
        return DEFAULT_PRIOR
    if not isinstance(table, Mapping):
        raise UsageError('prior must be a table, such as { family = "normal", sd = 0.1 }.')
    name = str(table.get("family", _implied_family(table)))
    if name not in FAMILIES:
        raise UsageError(f'prior: there is no family "{name}". {nearest(name, FAMILIES)}')
    settings = _settings(name, table)
    if "within" in table or "share" in table:
        prior = _in_plain_terms(name, settings, table)
    else:
        prior = FAMILIES[name](**settings)
    if min(prior.sd) < MIN_SD or max(prior.sd) > MAX_SD:
        raise UsageError(
            f"prior: every sd must be from {MIN_SD:g} to {MAX_SD:g}, and these run from "
            f"{min(prior.sd):g} to {max(prior.sd):g}. An sd of 0.1 means lifts of about 10%."
        )
    return prior


def beta_from_setting(setting: object) -> tuple[float, float]:
    """The Beta(a, b) that a `conjugate_prior` setting names."""
    named = {"uniform": (1.0, 1.0), "jeffreys": (0.5, 0.5)}
    match setting:
        case None:
            return named["uniform"]
        case str() if setting in named:
            return named[setting]
        case str():
            raise UsageError(f'conjugate_prior: there is no "{setting}". {nearest(setting, named)}')
        case [a, b] if (
            _is_number(a) and _is_number(b) and MIN_BETA <= min(a, b) <= max(a, b) <= MAX_BETA
        ):
            return float(a), float(b)
    raise UsageError(
        'conjugate_prior must be "uniform", "jeffreys" or [a, b], with both from '
        f"{MIN_BETA} to {MAX_BETA:,.0f}, not {setting!r}."
    )


def _implied_family(table: Mapping[str, object]) -> str:
    return "mixture" if "weights" in table else "normal" if "sd" in table else "default"


def _settings(name: str, table: Mapping[str, object]) -> dict[str, Any]:
    """The family's own keys of `table`, checked."""
    parameters = signature(FAMILIES[name]).parameters
    valid = [*parameters, "family", "within", "share"]
    for key in table:
        if key not in valid:
            raise UsageError(
                f'prior: the {name} family has no key "{key}". {nearest(str(key), valid)} '
                f"Its keys are {', '.join(valid)}."
            )
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in table:
            raise UsageError(f'prior: the {name} family needs the key "{key}".')
    read = _numbers if name == "mixture" else _positive
    return {key: read(key, table[key]) for key in parameters if key in table}


def _in_plain_terms(name: str, settings: dict[str, Any], table: Mapping[str, object]) -> Prior:
    """The family, sized so that `share` of ratios lie between 1/(1 + within) and 1 + within."""
    if "within" not in table:
        raise UsageError('prior: "share" needs "within", as in { within = 0.1, share = 0.95 }.')
    within = _positive("within", table["within"])
    if within >= 5:
        raise UsageError(f"prior: within is a fraction below 5 (0.1 is ±10%), not {within:g}.")
    size = math.log1p(within)
    share = _positive("share", table.get("share", 0.95))
    if share >= 1:
        raise UsageError(f"prior: share must be below 1 (0.95 is 95%), not {share:g}.")
    for key in ("scale", "sd"):
        if key in settings and name != "mixture":
            raise UsageError(f'prior: "within" and "{key}" both set its width. Keep one.')
    family = FAMILIES[name]
    if "scale" in signature(family).parameters:  # a grid's cut stays put as its scale moves
        scale = _solve(lambda s: family(s, **settings).within(share), size, size / 1e4, size * 100)
        settings = {**settings, "scale": scale}
    prior = family(**settings)
    return prior.scaled(size / prior.within(share))


def _grid(scale: float, density: Callable[[float], float], step: float) -> Prior:
    """The trapezoid rule over u = log(sd / scale), with the far tails folded into its ends."""
    sd = [scale * math.exp(i * step) for i in range(-40, 41)]
    mass = [density(i * step) for i in range(-40, 41)]
    total = math.fsum(mass)
    first = next(i for i in range(41) if i == 40 or (mass[i] > 3e-3 * total and sd[i] > MIN_SD))
    last = max(
        i for i in range(81) if i <= 40 or (mass[i] > 1e-9 * total and sd[i] <= _WIDEST_OF_GRID)
    )
    weights = mass[first : last + 1]
    weights[0] += sum(mass[:first])
    weights[-1] += sum(mass[last + 1 :])
    return mixture(sd[first : last + 1], weights)


def _solve(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    """Bisection on a log scale."""
    for _ in range(50):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return high


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < 1e300


def _positive(key: str, value: Any) -> float:
    if not _is_number(value) or value <= 0:
        raise UsageError(f"prior: {key} must be a number above 0, not {value!r}.")
    return float(value)


def _numbers(key: str, values: object) -> list[float]:
    listed = list(values) if isinstance(values, Iterable) else []
    if not 0 < len(listed) <= MAX_SCALES or not all(_is_number(v) and v >= 0 for v in listed):
        raise UsageError(
            f"prior: {key} must be a list of 1 to {MAX_SCALES} numbers, none negative, "
            f"not {values!r}."
        )
    return [float(value) for value in listed]
