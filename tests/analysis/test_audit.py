"""The engine against NUTS.

JAX compiles anew for each link and number of arms, so all but two-arm conversion are drills.
"""

import jax
import numpy as np
import pytest
from pytest import approx
from value_totals import counts, totals_of

from liftwatch.analysis.audit import audit_look
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.posterior import estimate_all
from liftwatch.analysis.numpyro_model import contrasts, draw_samples
from liftwatch.analysis.priors.families import horseshoe, normal, spike_slab, student_t

ARMS = [(500, 10_000), (590, 10_000), (530, 9000), (45, 1000), (610, 11_000)]
DRAWS = 4000


def stored(totals, model):
    estimates = estimate_all(totals, model)
    return {k: v[0] for k, v in (estimates.trajectory_columns() | estimates.arm_columns()).items()}


def assert_agrees(totals, model):
    audit = audit_look(totals, model, stored(totals, model), seed=0, draws=DRAWS)
    assert [check for check in audit.checks if not check.agrees] == []
    assert len(audit.checks) == 10 * totals.n.shape[1] - 8
    assert audit.agrees and audit.effective_draws > 1000 and audit.divergences == 0


@pytest.mark.drill
@pytest.mark.parametrize("arms", [2, *(pytest.param(n, marks=pytest.mark.drill) for n in (3, 5))])
@pytest.mark.parametrize(
    "prior", [normal(0.1), student_t(), horseshoe(0.2), spike_slab(), Model().prior]
)
def test_every_prior_family(arms, prior):
    assert_agrees(
        counts(*ARMS[:arms]), Model(prior=prior, better="lower" if arms == 3 else "higher")
    )


@pytest.mark.parametrize("arms", [[(10**7, 10**9), (9 * 10**7, 10**9)], [(0, 2000), (10, 2000)]])
def test_no_false_alarm_at_the_extremes(arms):
    assert_agrees(counts(*arms), Model())


@pytest.mark.drill
def test_revenue():
    assert_agrees(
        totals_of([0] * 900 + [20, 70] * 30, [0] * 900 + [45] * 90), Model("revenue", spike_slab())
    )


@pytest.mark.drill
def test_a_mean_near_zero():
    assert_agrees(totals_of([-4, 4] * 50, [-5, 3] * 50), Model("mean", spike_slab()))


def test_tampered_values_are_caught():
    totals, model = counts(*ARMS[:2]), Model(prior=normal(0.1))
    values = stored(totals, model)
    changes = {
        "shrunk_prob": -0.04,
        "shrunk_lift": 0.01,
        "shrunk_high": 0.03,
        "shrunk_diff": np.nan,
    }
    tampered = values | {name: values[name] + change for name, change in changes.items()}
    audit = audit_look(totals, model, tampered, seed=0, draws=DRAWS)
    assert not audit.agrees
    assert {check.column for check in audit.checks if not check.agrees} == set(changes)


@pytest.mark.drill
def test_samples_follow_the_model_and_leave_jax_as_it_was():
    totals, model = counts(*ARMS[:3]), Model(prior=spike_slab())
    samples = draw_samples(totals[0], model, seed=1, draws=DRAWS)
    assert samples["alpha"].sum(1) == approx(0, abs=1e-12)
    assert (samples["lift"] > 0).mean(0) == approx(stored(totals, model)["shrunk_prob"], abs=0.035)
    assert set(samples["sd"]) == set(model.prior.sd)
    assert not jax.config.jax_enable_x64


def test_contrasts_are_orthonormal_and_sum_to_zero():
    q = contrasts(6)
    assert (q.T @ q, q.sum(0)) == (approx(np.eye(5)), approx(0))
