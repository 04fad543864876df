"""What the statistics need to know of an experiment.

No numpy here: every command reads the project file, and most never estimate anything.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.metrics.scales import Amounts, Better
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior

Kind = type[Amounts]

MAX_ARMS = 50
MAX_UNITS = 10**12


@dataclass(frozen=True)
class Model:
    """How one metric is estimated."""

    type: str = "conversion"
    prior: Prior = DEFAULT_PRIOR
    conjugate_prior: tuple[float, float] = (1.0, 1.0)
    better: Better = "higher"

    @property
    def kind(self) -> Kind:
        return KINDS[self.type]


@dataclass(frozen=True)
class Rule:
    """The thresholds that turn estimates into a verdict."""

    max_risk: float = 0.0025
    min_chance: float = 0.95
    min_units: int = 100
    min_converters: int = 50
    min_duration: timedelta = timedelta(days=7)
    max_duration: timedelta = timedelta(weeks=8)

    @property
    def time_limit(self) -> timedelta:
        """When an undecided experiment becomes inconclusive: never before it could have shipped."""
        return max(self.max_duration, self.min_duration)


@dataclass(frozen=True)
class Design:
    """One experiment. The first arm is the control, and `shares` sum to one."""

    arms: tuple[str, ...]
    shares: tuple[float, ...]
    models: Mapping[str, Model]
    primary: str
    guardrails: Mapping[str, float]
    rule: Rule = Rule()
    excused: tuple[str, ...] = ()
    """The metrics on which even clear harm holds nothing back."""
    accepted: tuple[str, ...] = ()
    """The doubts that do not."""
    phases: tuple[tuple[float, ...], ...] = ()
    """The `shares` of each phase of a staged launch."""
    parts: tuple[str, ...] = ()
    """The metrics that the deciding ones are built from."""

    @property
    def deciding(self) -> list[str]:
        return list(dict.fromkeys((self.primary, *self.guardrails)))

    @property
    def watched(self) -> list[str]:
        """The metrics that guard only against clear harm."""
        return [name for name in self.models if name not in (*self.deciding, *self.excused)]
