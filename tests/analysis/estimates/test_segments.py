import numpy as np
import pytest
from scipy.stats import norm

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates import segments
from liftwatch.analysis.totals import Totals


def test_the_posterior_is_that_of_weighted_draws_from_the_prior():
    rng, model, draws = np.random.default_rng(0), Model(), 400_000
    totals = Totals.from_counts(
        [[4000] * 2, [1500] * 2, [900] * 2], [[200, 230], [75, 80], [45, 20]]
    )
    effect, variance = (each[:, 0] for each in segments.effects_of([totals], model)[0])

    def normals(sd, weights, shape):
        return rng.choice(sd, shape, p=weights) * rng.normal(size=shape)

    common = normals(model.prior.sd, model.prior.weights, (draws, 1))
    few, most = (
        normals(segments.DEVIATIONS.sd, weights, (draws, 3))
        for weights in (segments.DEVIATIONS.weights, segments.IF_MOST_DIFFER)
    )
    own = np.where(rng.random((draws, 1)) < segments.MOST_DIFFER, most, few)
    weights = norm.pdf(effect, common + own, variance**0.5).prod(1)
    harmed = np.maximum(common + own, own) < -segments.MARGIN
    found = segments.estimate_segments(totals, model)
    assert found.harmed[:, 0] == pytest.approx(np.average(harmed, 0, weights), abs=0.02)
    assert found.prob[:, 0] == pytest.approx(np.average(common + own > 0, 0, weights), abs=0.02)
    assert (found.low < found.lift).all() and (found.lift < found.high).all()
