"""A prior fitted to past experiments: mixture weights over fixed scales, by marginal likelihood."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from liftwatch.analysis.design import Kind, Rule
from liftwatch.analysis.estimates.posterior import log_evidence
from liftwatch.analysis.priors.families import mixture
from liftwatch.analysis.priors.past import PastExperiment
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior
from liftwatch.analysis.totals import Floats, Totals

# About a factor of two apart, with the default's own scales among them.
SCALES = tuple(sorted({*DEFAULT_PRIOR.sd, 0.001, 0.007, 0.03, 0.12, 0.5}))
DEFAULT_WORTH = 5
"""The default counts as this many experiments whose scale is known."""
DEFAULT_SHARE = 0.05
"""However many experiments there are, this much of the default stays, and its tails with it."""
FOLDS = 10

_DEFAULT = np.zeros(len(SCALES))
_DEFAULT[[SCALES.index(sd) for sd in DEFAULT_PRIOR.sd]] = DEFAULT_PRIOR.weights
# Row j is scale j with the default's share blended in. The fit mixes these rows.
_BLENDS = (1 - DEFAULT_SHARE) * np.eye(len(SCALES)) + DEFAULT_SHARE * _DEFAULT
_BATCH = 2000


@dataclass(frozen=True)
class Gain:
    """Log marginal likelihood per experiment over the default's, each held out of its own fit."""

    mean: float
    error: float
    is_clear: bool
    """Whether its 95% interval lies above zero."""


@dataclass(frozen=True)
class Learned:
    prior: Prior
    max_risk: float
    gain: Gain | None
    """None with fewer than three experiments."""


def learn(
    experiments: Sequence[PastExperiment],
    report: Callable[[float, float], None] = lambda done, total: None,
) -> Learned:
    # By name, so that the folds do not depend on the order of a file's rows.
    likelihood = likelihoods(sorted(experiments, key=lambda each: each.name), report)
    prior = fit_prior(likelihood)
    gain = _cross_validate(likelihood) if len(experiments) >= 3 else None
    return Learned(prior, suited_max_risk(prior), gain)


def likelihoods(
    experiments: Sequence[PastExperiment],
    report: Callable[[float, float], None] = lambda done, total: None,
) -> Floats:
    """Shaped (experiments, scales), each row relative to its largest.

    An experiment's arms enter jointly, so a shared control is counted once.
    """
    alike: dict[tuple[Kind, int], list[int]] = defaultdict(list)
    for row, experiment in enumerate(experiments):
        alike[experiment.kind, experiment.totals.n.size].append(row)
    log, done = np.zeros((len(experiments), len(SCALES))), 0
    for (kind, _), rows in alike.items():
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            fields = zip(*(vars(experiments[row].totals).values() for row in batch), strict=True)
            log[batch] = log_evidence(Totals(*map(np.array, fields)), kind, SCALES)
            done += len(batch)
            report(done, len(experiments))
    relative: Floats = np.exp(log - log.max(axis=1, keepdims=True))
    return relative


def fit_prior(likelihood: Floats) -> Prior:
    """With weights in thousandths, so that what is printed is what was fitted."""
    thousandths = np.rint(1000 * fit_weights(likelihood))
    thousandths[thousandths.argmax()] += 1000 - thousandths.sum()
    return mixture(list(SCALES), thousandths.tolist())


def fit_weights(likelihood: Floats) -> Floats:
    """Maximises Σ log(likelihood · w) + DEFAULT_WORTH · Σ default · log w over the blends.

    The second sum is a Dirichlet prior whose mode is the default. Both are concave, so there is
    one maximum. Subtracting Σ w makes the weights sum to one there, which leaves only bounds.
    """
    rows = np.vstack([likelihood @ _BLENDS.T, np.eye(len(SCALES))])
    counts = np.concatenate([np.ones(len(likelihood)), DEFAULT_WORTH * _DEFAULT])
    shares = counts / counts.sum()

    def cost(weights: Floats) -> tuple[float, Floats]:
        evidence = rows @ weights
        return weights.sum() - shares @ np.log(evidence), 1 - (shares / evidence) @ rows

    fitted = minimize(
        cost,
        np.full(len(SCALES), 1 / len(SCALES)),
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, None)] * len(SCALES),
        options={"ftol": 1e-14, "maxiter": 1000},
    ).x
    weights: Floats = fitted / fitted.sum() @ _BLENDS
    return weights


def suited_max_risk(prior: Prior) -> float:
    """The default `max_risk`, scaled with the size of the average effect.

    The rule then accepts the same share of the loss of choosing blindly as it does by default.
    """
    ratio = np.dot(prior.sd, prior.weights) / np.dot(DEFAULT_PRIOR.sd, DEFAULT_PRIOR.weights)
    return float(f"{Rule.max_risk * ratio:.2g}")


def _cross_validate(likelihood: Floats) -> Gain:
    fold = np.arange(len(likelihood)) % FOLDS
    weights = np.array([fit_weights(likelihood[fold != each]) for each in np.unique(fold)])
    gains = np.log((likelihood * weights[fold]).sum(axis=1) / (likelihood @ _DEFAULT))
    mean, error = float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))
    # Experiments that say nothing leave rounding errors, which are no gain.
    return Gain(mean, error, bool(mean > stdtrit(len(gains) - 1, 0.975) * error + 1e-4))
