"""Past experiments, and which of them are fit to learn a prior from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from liftwatch.analysis.decision.validity import MISMATCH_P, SEVERAL_ARMS_SHARE
from liftwatch.analysis.design import Design, Kind
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.metrics.scales import Rates
from liftwatch.analysis.totals import Enrolment, Floats, Totals

ONE_ARM = "fewer than two arms with units"
NO_CONVERTERS = "no converters"
MISMATCH = "a sample-ratio mismatch"
UNPLANNED_MISMATCH = "a split that is too uneven for chance"
SEVERAL_ARMS = "too many units seen in several arms"


@dataclass(frozen=True)
class PastExperiment:
    """An experiment at its final look. `totals` and `enrolled` are shaped (arms,)."""

    name: str
    kind: Kind
    totals: Totals
    enrolled: Floats
    shares: Sequence[float] | None = None
    """The planned split, where it is known."""
    in_several_arms: float = 0

    @classmethod
    def from_counts(
        cls,
        name: str,
        units: ArrayLike,
        converters: ArrayLike,
        shares: Sequence[float] | None = None,
    ) -> Self:
        totals = Totals.from_counts(units, converters)
        return cls(name, Rates, totals, totals.n, shares)

    @classmethod
    def from_looks(cls, name: str, design: Design, enrolment: Enrolment, primary: Totals) -> Self:
        return cls(
            name,
            design.models[design.primary].kind,
            primary[-1],
            enrolment.units[-1],
            None if design.phases else design.shares,
            enrolment.in_several_arms[-1],
        )


@dataclass
class Screening:
    kept: list[PastExperiment] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """Names, by reason."""


def screen(experiments: Iterable[PastExperiment]) -> Screening:
    """A faulty split makes a false effect, which would be learned as a true one.

    Counts cannot tell a planned 70/30 from a broken 50/50, so with no plan given both are
    skipped. That costs data, but biases nothing.
    """
    screening = Screening()
    for experiment in experiments:
        if reason := _fault(experiment):
            screening.skipped.setdefault(reason, []).append(experiment.name)
        else:
            screening.kept.append(experiment)
    return screening


def _mismatch(experiment: PastExperiment) -> bool:
    enrolled = experiment.enrolled
    plans = [experiment.shares] if experiment.shares else _equal_plans(enrolled)
    return all(sample_ratio_p(enrolled[None], plan)[0] < MISMATCH_P for plan in plans)


def _equal_plans(enrolled: Floats) -> Iterator[Sequence[float]]:
    """Exactly equal, then as equal as whole percents allow, as in 34/33/33."""
    arms = len(enrolled)
    yield [1 / arms] * arms
    percents = np.full(arms, 100 // arms)
    percents[np.argsort(-enrolled)[: 100 % arms]] += 1
    yield (percents / 100).tolist()


def _fault(experiment: PastExperiment) -> str | None:
    if np.count_nonzero(experiment.totals.n) < 2:
        return ONE_ARM
    if _mismatch(experiment):
        return MISMATCH if experiment.shares else UNPLANNED_MISMATCH
    if experiment.in_several_arms > SEVERAL_ARMS_SHARE * experiment.enrolled.sum():
        return SEVERAL_ARMS
    return None if experiment.totals.converters.any() else NO_CONVERTERS
