"""Past experiments, and which of them are fit to learn a prior from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from liftwatch.analysis.design import Design, MetricType
from liftwatch.analysis.sample_ratio import sample_ratio_p
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.validity import MISMATCH_P, SEVERAL_ARMS_SHARE

NEARLY_EQUAL = 0.08
"""With no plan given, arms this close to an equal share were meant to be equal: 54/46 is."""

ONE_ARM = "fewer than two arms with units"
NO_CONVERTERS = "no converters"
MISMATCH = "a sample-ratio mismatch"
UNPLANNED_MISMATCH = "a split that is nearly equal, but further off than chance explains"
SEVERAL_ARMS = "too many units seen in several arms"


@dataclass(frozen=True)
class PastExperiment:
    """An experiment at its final look. `totals` and `enrolled` are shaped (arms,)."""

    name: str
    type: MetricType
    totals: Totals
    enrolled: Floats
    shares: Sequence[float] | None = None
    """The planned split, where it is known."""
    in_several_arms: float = 0

    @classmethod
    def from_counts(
        cls, name: str, units: Floats, converters: Floats, shares: Sequence[float] | None = None
    ) -> Self:
        totals = Totals.from_counts(units, converters)
        return cls(name, "conversion", totals, totals.n, shares)

    @classmethod
    def from_looks(cls, name: str, design: Design, enrolment: Enrolment, primary: Totals) -> Self:
        return cls(
            name,
            design.models[design.primary].type,
            primary[-1],
            enrolment.units[-1],
            design.shares,
            enrolment.in_several_arms[-1],
        )


@dataclass
class Screening:
    kept: list[PastExperiment] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """Names, by reason."""
    unchecked: list[str] = field(default_factory=list)
    """Kept, with a split so uneven that it was taken to be planned."""


def screen(experiments: Iterable[PastExperiment]) -> Screening:
    """A faulty split makes a false effect, which would be learned as a true one."""
    screening = Screening()
    for experiment in experiments:
        mismatch = _mismatch(experiment)
        if reason := _fault(experiment, mismatch):
            screening.skipped.setdefault(reason, []).append(experiment.name)
            continue
        screening.kept.append(experiment)
        if mismatch:
            screening.unchecked.append(experiment.name)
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


def _fault(experiment: PastExperiment, mismatch: bool) -> str | None:
    enrolled = experiment.enrolled
    if np.count_nonzero(experiment.totals.n) < 2:
        return ONE_ARM
    if mismatch and experiment.shares:
        return MISMATCH
    if mismatch and np.abs(enrolled / enrolled.mean() - 1).max() <= NEARLY_EQUAL:
        return UNPLANNED_MISMATCH
    if experiment.in_several_arms > SEVERAL_ARMS_SHARE * enrolled.sum():
        return SEVERAL_ARMS
    return None if experiment.totals.converters.any() else NO_CONVERTERS
