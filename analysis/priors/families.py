"""The families of priors that the project file can name.

A family is a function, whose parameters are its keys in the project file.
No numpy here: every command reads the project file, and most never estimate anything.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior, solve

MIN_SD, MAX_SD = 1e-6, 10.0
MAX_SCALES = 100
MIN_BETA, MAX_BETA = 0.01, 1e6
BETAS = {"uniform": (1.0, 1.0), "jeffreys": (0.5, 0.5)}
# Heavy tails are cut here: a standard deviation of 3 already expects twentyfold effects.
_WIDEST_OF_GRID = 3.0

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, le=1e300)]
Size = Annotated[Number, Field(gt=0)]
Share = Annotated[Size, Field(lt=1)]
Shape = Annotated[Number, Field(ge=MIN_BETA, le=MAX_BETA)]
_SCALES = Field(min_length=1, max_length=MAX_SCALES)


def default() -> Prior:
    return DEFAULT_PRIOR


def normal(sd: Size = 0.1) -> Prior:
    return Prior((sd,), (1.0,))


def student_t(scale: Size = 0.05, df: Size = 3.0) -> Prior:
    """A normal whose variance is scale² · df / χ²(df)."""
    return _grid(
        scale,
        lambda u: math.exp(-df * (u + math.expm1(-2 * u) / 2)),
        step=min(0.5, 0.8 / math.sqrt(df)),
    )


def horseshoe(scale: Size = 0.02) -> Prior:
    """A normal whose standard deviation is half-Cauchy with this scale."""
    return _grid(scale, lambda u: 1 / math.cosh(u), step=0.7)


def spike_slab(spike_sd: Size = 0.003, slab_sd: Size = 0.2, slab_weight: Share = 0.2) -> Prior:
    return Prior((spike_sd, slab_sd), (1 - slab_weight, slab_weight))


def mixture(
    sd: Annotated[list[Size], _SCALES],
    weights: Annotated[list[Annotated[Number, Field(ge=0)]], _SCALES],
) -> Prior:
    if len(sd) != len(weights):
        raise UsageError(f"sd has {len(sd)} values and weights has {len(weights)}.")
    if not any(weights):
        raise UsageError("at least one of weights must be above 0.")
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
    implied = "mixture" if "weights" in table else "normal" if "sd" in table else "default"
    name = str(table.get("family", implied))
    if name not in FAMILIES:
        raise UsageError(f'prior: there is no family "{name}". {nearest(name, FAMILIES)}')
    own = signature(FAMILIES[name]).parameters
    valid = [*own, "family", "within", "share"]
    if unknown := [str(key) for key in table if key not in valid]:
        raise UsageError(
            f'prior: the {name} family has no key "{unknown[0]}". {nearest(unknown[0], valid)} '
            f"Its keys are {', '.join(valid)}."
        )
    settings = {key: table[key] for key in own if key in table}
    prior = _call(FAMILIES[name], settings)
    if width := {key: table[key] for key in ("within", "share") if key in table}:
        prior = _call(_sized, {"name": name, "settings": settings, **width})
    if min(prior.sd) < MIN_SD or max(prior.sd) > MAX_SD:
        raise UsageError(
            f"prior: every sd must be from {MIN_SD:g} to {MAX_SD:g}, and these run from "
            f"{min(prior.sd):g} to {max(prior.sd):g}. An sd of 0.1 means lifts of about 10%."
        )
    return prior


def beta_from_setting(setting: object) -> tuple[float, float]:
    """The Beta(a, b) that a `conjugate_prior` setting names."""
    if setting is None or isinstance(setting, str):
        if (name := "uniform" if setting is None else setting) not in BETAS:
            raise UsageError(f'conjugate_prior: there is no "{name}". {nearest(name, BETAS)}')
        return BETAS[name]
    try:
        a, b = _validator(tuple[Shape, Shape]).validate_python(setting)
    except ValidationError:
        raise UsageError(
            'conjugate_prior must be "uniform", "jeffreys" or [a, b], with both from '
            f"{MIN_BETA} to {MAX_BETA:,.0f}, not {setting!r}."
        ) from None
    return a, b


_validator: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _call(function: Callable[..., Prior], keys: dict[str, Any]) -> Prior:
    """pydantic checks `keys` against the function's annotations, and then calls it."""
    try:
        prior: Prior = _validator(function).validate_python(keys)
    except UsageError as error:
        raise UsageError(f"prior: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key, wanted = (
            first["loc"][0],
            first["msg"].partition(" ")[2].partition(" after validation")[0],
        )
        if first["type"] == "missing_argument":
            raise UsageError(f'prior: it needs the key "{key}" too.') from None
        hint = " Write a fraction: 0.1 is 10%." * (first["type"] == "less_than")
        raise UsageError(f"prior: {key} {wanted}; it has {first['input']!r}.{hint}") from None
    return prior


def _sized(
    name: str, settings: dict[str, Any], within: Annotated[Size, Field(lt=5)], share: Share = 0.95
) -> Prior:
    """The family, sized so that `share` of ratios lie between 1/(1 + within) and 1 + within."""
    family, size = FAMILIES[name], math.log1p(within)
    if family is not mixture and (both := settings.keys() & {"scale", "sd"}):
        raise UsageError(f'"within" and "{both.pop()}" both set its width. Keep one.')
    if "scale" in signature(family).parameters:  # a grid's cut stays put as its scale moves
        scale = solve(lambda s: family(s, **settings).within(share), size, size / 1e4, size * 100)
        settings = {**settings, "scale": scale}
    prior: Prior = _validator(family).validate_python(settings)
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
