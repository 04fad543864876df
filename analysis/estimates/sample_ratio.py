"""Do the arms get their planned shares of the units?"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from liftwatch.analysis.totals import Floats

CONCENTRATION = 100.0


def sample_ratio_p(units: Floats, shares: Sequence[float]) -> Floats:
    """The sequential multinomial test of Lindon and Malek, on counts shaped (looks, arms).

    p = min(1, Π θ^x · B(α) / B(α + x)), with θ the planned shares and α = 100 θ. Under the
    plan 1/p is a martingale, so the chance that p ever falls below a level is at most that
    level. Each look stands alone (no running minimum), so p recovers when the counts do.
    Rounding costs about 1e-5 of p at 10⁹ units.
    """
    planned = np.asarray(shares)
    alpha = CONCENTRATION * planned
    log_p = (
        (units * np.log(planned) + gammaln(alpha) - gammaln(alpha + units)).sum(axis=1)
        + gammaln(alpha.sum() + units.sum(axis=1))
        - gammaln(alpha.sum())
    )
    p: Floats = np.exp(np.minimum(log_p, 0))
    return p
