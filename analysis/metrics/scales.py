"""The statistics of a metric, which see only its totals: on which scale an effect is measured.

Neither numpy nor pydantic here: `status` needs no statistics, and `compare` no project file.
"""

import math
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis import wording

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.links import Linked
    from liftwatch.analysis.totals import Floats, Totals

Better = Literal["higher", "lower"]


class Amounts:
    """Means that are rarely negative. An effect is their log ratio."""

    ceiling = math.inf
    """The most that an arm's mean can be."""
    is_signed = False
    """Whether its prior is on a difference, so that the mean may have either sign."""
    converters_name = "non-zero values"
    word_mean = staticmethod(wording.amount)

    @classmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        """The likelihood of each look. `beta` is the conjugate prior of a rate."""
        from liftwatch.analysis.metrics import links

        return links.identity(totals) if cls.is_signed else links.log_where_positive(totals)

    @classmethod
    def degrees_of_freedom(cls, units: "Floats") -> "Floats":
        return units - 1

    @classmethod
    def informative_units(cls, totals: "Totals") -> "Floats":
        """The units that an arm's variance rests on."""
        return totals.converters

    @classmethod
    def made_possible(cls, totals: "Totals") -> "Totals":
        """Totals that were extrapolated or corrected, as the nearest that real units could give."""
        return totals

    @classmethod
    def with_effects(cls, mean: float, effects: "Floats") -> "Floats":
        """For simulations: the mean after effects on the scale of the prior."""
        return mean * math.e**effects


class SignedAmounts(Amounts):
    """An effect is a difference, in units of the mean absolute value."""

    is_signed = True


class Rates(Amounts):
    """Shares of the units. An effect is their log odds ratio."""

    ceiling = 1
    converters_name = "converters"
    word_mean = staticmethod(wording.percent)

    @classmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        from liftwatch.analysis.metrics import links

        return links.logit(totals, *beta)

    @classmethod
    def degrees_of_freedom(cls, units: "Floats") -> "Floats":
        return units

    @classmethod
    def informative_units(cls, totals: "Totals") -> "Floats":
        return totals.converters.clip(max=totals.n - totals.converters)

    @classmethod
    def made_possible(cls, totals: "Totals") -> "Totals":
        total = totals.total.clip(0, totals.n)
        return type(totals)(totals.n, total, total, totals.m2, total)

    @classmethod
    def with_effects(cls, mean: float, effects: "Floats") -> "Floats":
        odds = super().with_effects(mean / (1 - mean), effects)
        return odds / (1 + odds)
