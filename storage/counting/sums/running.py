"""Each metric's sums at each look: those of the base, and what the looks after it have added."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers
from liftwatch.storage.counting.by_unit.steps import Steps
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.looks import Cuts
from liftwatch.storage.counting.sums.bins import Bins
from liftwatch.storage.counting.sums.covariates import CovariateSums
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.counting.sums.exact import exact_gains
from liftwatch.storage.counting.sums.levels import Dated, Stretch, take_levels
from liftwatch.storage.counting.sums.spells import spells_of
from liftwatch.storage.settings.definition import Definition


class Sums(NamedTuple):
    """One metric at some looks. The last two axes are (looks, cells)."""

    n: Integers
    exact: Decimals
    covariates: Floats
    bins: Bins | None

    def take(self, chosen: Integers, looks: Integers) -> "Sums":
        """`looks` are the numbers of the chosen ones."""
        exact, covariates = self.exact.take(chosen, axis=-2), self.covariates.take(chosen, axis=-2)
        return Sums(self.n[chosen], exact, covariates, self.bins and self.bins.at(looks))

    def followed_by(self, later: "Sums") -> "Sums":
        """Their histogram must hold this one's."""
        return Sums(
            np.concatenate([self.n, later.n]),
            Decimals.joined([self.exact, later.exact], axis=-2),
            np.concatenate([self.covariates, later.covariates], axis=-2),
            later.bins,
        )


def stretches_of(
    definition: Definition, shares: Sequence[Steps], cuts: Cuts, clock: Clock
) -> dict[str, list[Stretch]]:
    """For a count from the start."""
    return {
        name: take_levels(
            values,
            definition.shape[1],
            cuts.entering[name].sum(1).cumsum(),
            cuts.elapsed,
            (_dated(definition, name, *each, cuts, clock) for each in enumerate(shares)),
        )
        for name, values in definition.values.items()
    }


def add_up(
    definition: Definition,
    shares: Sequence[Steps],
    cuts: Cuts,
    clock: Clock,
    stretches: Mapping[str, Sequence[Stretch]],
    base: Mapping[str, Sums],
) -> dict[str, Sums]:
    """At the base and at every look after it. A count from the start has no `base`."""
    shape, base_look = cuts.looks.enrolled.shape, int(cuts.looks.look[0])
    covariates = {name: CovariateSums(definition, name, cuts, clock) for name in stretches}
    exact: dict[str, Decimals] = {}
    bins: dict[str, list[Bins]] = {name: [] for name in stretches}
    for share, steps in enumerate(shares):
        for name, own in stretches.items():
            dated = _dated(definition, name, share, steps, cuts, clock)
            covariates[name].add_units(share, steps)
            starts: list[Any] = [max(stretch.start - base_look, 0) for stretch in own]
            for stretch, start, until in zip(own, starts, [*starts[1:], None], strict=True):
                spells = spells_of(dated, stretch.levels, shape[1], start, until)
                covariates[name].add_values(steps, spells)
                gains = exact_gains(spells, shape)
                exact[name] = (exact[name] + gains if name in exact else gains).tidy()
            if (size := dated.gains.size) is not None:
                new = dated.slot > 0
                bins[name].append(Bins.of(base_look + dated.slot[new], dated.cell[new], size[new]))

    def so_far(gains: Any, at_base: Any = 0) -> Any:
        gains[..., :1, :] = at_base  # what the base knew already is in its own sums
        return gains.cumsum(-2)

    found = {}
    for name in stretches:
        before = base.get(name)
        running = exact[name].map(so_far)
        floats = covariates[name].gains.reshape(-1, *shape)
        found[name] = Sums(
            cuts.entering[name].cumsum(0) + (before.n if before else 0),
            running + before.exact if before else running,
            so_far(floats, before.covariates if before else 0),
            Bins.merged(bins[name] + ([before.bins] if before and before.bins else []))
            if bins[name]
            else None,
        )
    return found


def _dated(
    definition: Definition, name: str, share: int, steps: Steps, cuts: Cuts, clock: Clock
) -> Dated:
    """Without the units whose window has not closed."""
    gains, wait = steps.gains[name], definition.waits[name]
    if wait:
        is_closed = steps.units.place[gains.unit] + wait <= clock.closes_until(definition, name)
        gains = gains.take(np.flatnonzero(is_closed))
    slot = cuts.slots(share, gains.unit, steps.known_at(gains, wait))
    return Dated(gains, slot, steps.units.cell[gains.unit])
