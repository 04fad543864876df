"""What a count gives, from events or from a source of totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.decision.tally import Tally
from liftwatch.analysis.estimates.adjusted import Covariates
from liftwatch.analysis.totals import Floats, Moments
from liftwatch.storage.counting.arrays import Integers
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.looks import Cuts
from liftwatch.storage.counting.sums.covariates import Layout
from liftwatch.storage.counting.sums.exact import moments_of
from liftwatch.storage.counting.sums.levels import Stretch
from liftwatch.storage.counting.sums.running import Sums
from liftwatch.storage.settings.definition import Definition


class MetricCount(NamedTuple):
    whole: Moments
    phases: Sequence[tuple[Moments, Covariates | None]]
    cap: Floats
    """Shaped (looks, arms). NaN is none."""


@dataclass(frozen=True)
class Counted:
    """The looks from `first_look` on, the open one last."""

    first_look: int
    as_of: NDArray[np.datetime64]
    since: np.datetime64
    """When the first unit enrolled."""
    by_phase: Integers
    """The units, shaped (looks, strata, arms)."""
    in_several_arms: Integers
    metrics: Mapping[str, MetricCount]
    clock: Clock = Clock()  # noqa: RUF009 (it is frozen)
    tally: Tally = field(default_factory=dict)
    parts: Tally = field(default_factory=dict)
    largest: Sequence[tuple[str, int, float]] = ()
    """The largest value that counts, by metric and arm."""


def counted_from(
    definition: Definition,
    cuts: Cuts,
    sums: Mapping[str, Sums],
    stretches: Mapping[str, Sequence[Stretch]],
    clock: Clock,
) -> Counted:
    looks = cuts.looks.take(slice(1, None))
    as_of = looks.place.astype("datetime64[us]")
    as_of[-1] = np.datetime64(clock.now, "us")
    return Counted(
        int(looks.look[0]),
        as_of
        if definition.exposures.time
        else np.where(looks.look < looks.look[-1], np.datetime64("NaT", "us"), as_of),
        np.datetime64(cuts.since, "us"),
        looks.enrolled.reshape(-1, *definition.shape),
        looks.in_several_arms,
        {
            name: _metric(definition, name, own, stretches[name], looks.look)
            for name, own in sums.items()
        },
        clock,
    )


def _metric(
    definition: Definition, name: str, sums: Sums, stretches: Sequence[Stretch], looks: Integers
) -> MetricCount:
    """`sums` begin with the base, which is left out."""
    values, layout = definition.values[name], Layout.of(definition, name)
    strata, arms = definition.shape

    def of(stratum: int | None, by_cell: NDArray[Any]) -> NDArray[Any]:
        by_stratum = by_cell[..., 1:, :].reshape(*by_cell.shape[:-2], len(looks), strata, arms)
        return by_stratum.sum(-2) if stratum is None else by_stratum[..., stratum, :]

    def moments(stratum: int | None) -> Moments:
        histogram = sums.bins and sums.bins.histogram(int(looks[0]), arms, stratum)
        exact = sums.exact.map(lambda digits: of(stratum, digits))
        return moments_of(of(stratum, sums.n), exact, len(values), histogram)

    def covariates(stratum: int) -> Covariates | None:
        return (
            layout.unpacked(of(stratum, sums.covariates).transpose(1, 2, 0))
            if layout.terms
            else None
        )

    whole = moments(None)
    phases = [(moments(each) if strata > 1 else whole, covariates(each)) for each in range(strata)]
    which = np.searchsorted([stretch.start for stretch in stretches], looks, side="right") - 1
    levels = np.array([stretch.levels[0] for stretch in stretches])[which]
    return MetricCount(whole, phases, levels if values[0].cap else levels * np.nan)
