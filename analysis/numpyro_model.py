"""The shrunk model in NumPyro: to read, to draw samples from, and to audit the engine with.

Every prior family is a weighted set of normal scales. One chain cannot cross between a spike and
a slab, so NUTS samples each scale alone, and the scales are mixed by weight times evidence.
This is the only module that imports JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer.hmc import hmc
from numpyro.infer.util import log_density
from scipy.special import softmax

from liftwatch.analysis.design import Model
from liftwatch.analysis.engine.likelihoods import Binomial, Normal, Poisson
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.totals import Floats, Totals

CHAINS = 4
WARMUP = 300
_NEGLIGIBLE = 1e-7  # scales with less posterior weight than this are not sampled

ModelFunction = Callable[[Any, Any, Any], None]


def _quick_to_compile() -> dict[str, Any]:
    """Compiling outlasts these chains. XLA's options come and go, so they are tried first."""
    options = {
        "xla_backend_optimization_level": 1,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_use_fusion_emitters": False,
    }
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(1.0).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


_jit = partial(jax.jit, compiler_options=_quick_to_compile())


def contrasts(arms: int) -> Floats:
    """Q: orthonormal columns that each sum to zero, the eigenvectors of I − J/k."""
    return np.linalg.eigh(np.eye(arms) - 1 / arms).eigenvectors[:, 1:]


def effects(arms: int, sd: Array) -> Array:
    """θ = β + Qα*, so that the difference between any two arms is Normal(0, sd²)."""
    beta = numpyro.sample("beta", dist.Logistic(0.0, 1.0))
    alpha_star = numpyro.sample("alpha_star", dist.Normal(0.0, sd / jnp.sqrt(2)).expand([arms - 1]))
    return beta + jnp.dot(contrasts(arms), alpha_star)  # type: ignore[no-any-return]


def conversion_model(converters: Array, units: Array, sd: Array) -> None:
    """θ is each arm's log odds."""
    theta = effects(len(units), sd)
    numpyro.sample("converters", dist.BinomialLogits(theta, units), obs=converters)


def revenue_model(total: Array, units: Array, sd: Array) -> None:
    """θ is each arm's log mean. Both arguments come divided by the arm's dispersion."""
    theta = effects(len(units), sd)
    observed = (total + 0.5) / (units + 0.5)  # measuring from here keeps digits at any count
    step = theta - jnp.log(observed)
    numpyro.factor("quasi_poisson", total * step - units * observed * jnp.expm1(step))


def mean_model(total: Array, units: Array, sd: Array) -> None:
    """θ is each arm's mean. Both arguments come divided by the arm's variance."""
    theta = effects(len(units), sd)
    observed = total / jnp.where(units > 0, units, 1)
    numpyro.factor("normal", -units * (theta - observed) ** 2 / 2)


_MODELS: dict[type, ModelFunction] = {
    Binomial: conversion_model,
    Poisson: revenue_model,
    Normal: mean_model,
}


@dataclass(frozen=True)
class Chains:
    """The draws under each scale that matters. Arrays begin with (scales, draws)."""

    sd: Floats
    theta: Floats
    means: Floats
    """Each arm's mean per unit, in the metric's own unit."""
    log_weights: Floats
    """Of the scales, by prior weight and Laplace's evidence."""
    bridge: Floats
    """Two arrays, whose means' ratio corrects that evidence."""
    r_hat: float
    effective_draws: float
    divergences: int

    def weights(self, draws: slice = slice(None)) -> Floats:
        """The posterior weight of each scale, as these draws estimate it."""
        above, below = self.bridge[:, :, draws].mean(2)
        weights: Floats = softmax(self.log_weights + np.log(above / below))
        return weights


def draw_samples(
    totals: Totals, model: Model, *, seed: int = 0, draws: int = 4000
) -> dict[str, Floats]:
    """Draws from the shrunk posterior of one look, along the first axis of each array.

    `sd` is the scale, `beta` and `alpha` are the parameters, and `mean` is each arm's mean per
    unit. `diff` and `lift` compare each treatment with the control.
    """
    chains = run_chains(totals, model, seed=seed, draws=max(draws, 1000))
    rng = np.random.default_rng(seed)
    scale = rng.choice(len(chains.sd), draws, p=chains.weights())
    index = rng.permutation(chains.theta.shape[1])[:draws]
    theta, means = chains.theta[scale, index], chains.means[scale, index]
    diff = means[:, 1:] - means[:, :1]
    return {
        "sd": chains.sd[scale],
        "beta": theta.mean(1),
        "alpha": theta - theta.mean(1, keepdims=True),
        "mean": means,
        "diff": diff,
        "lift": diff / np.abs(means[:, :1]),
    }


def run_chains(totals: Totals, model: Model, *, seed: int, draws: int) -> Chains:
    """NUTS under each scale. It compiles once for each link, number of arms and of draws."""
    if np.size(totals.n) != np.shape(totals.n)[-1]:
        raise UsageError("Samples are drawn for one look at a time, such as totals[-1].")
    [linked] = model.kind.link(totals[None] if totals.n.ndim == 1 else totals)
    function, arms = _MODELS[type(linked.arms)], totals.n.shape[-1]
    data = [(linked.arms.x.ravel(), linked.arms.n.ravel(), sd) for sd in model.prior.sd]
    with jax.enable_x64(True):
        fits = [_fit(function, each) for each in data]
        log_weights = np.log(model.prior.weights) + [fit.log_evidence for fit in fits]
        kept = np.flatnonzero(softmax(log_weights) > _NEGLIGIBLE)
        keys = jax.random.split(jax.random.key(seed), len(data))
        length = -(-draws // CHAINS)
        runs = [_nuts(function, length, keys[i], data[i], fits[i].mode, fits[i].root) for i in kept]
        parameters, bridge, diverging = (np.array(each) for each in zip(*runs, strict=True))
    flat = parameters.reshape(len(kept), -1, arms)
    theta = flat[..., :1] + flat[..., 1:] @ contrasts(arms).T
    by_chain = np.moveaxis(parameters - flat.mean(1)[:, None, None], 0, 2)
    return Chains(
        sd=np.array(model.prior.sd)[kept],
        theta=theta,
        means=linked.unit * (linked.origin + linked.arms.mean(theta)),
        log_weights=log_weights[kept],
        bridge=np.moveaxis(bridge, 2, 0).reshape(2, len(kept), -1),
        r_hat=float(split_gelman_rubin(by_chain).max()),
        effective_draws=float(effective_sample_size(by_chain).min()),
        divergences=int(diverging.sum()),
    )


@dataclass(frozen=True)
class _Fit:
    """Laplace's approximation. NUTS moves in its coordinates, which suit any number of units."""

    mode: Floats
    root: Floats
    log_evidence: float


def _energy(function: ModelFunction, data: Any, point: Array) -> Any:
    with numpyro.validation_enabled(False):
        return -log_density(function, data, {}, {"beta": point[0], "alpha_star": point[1:]})[0]


@partial(_jit, static_argnums=0)
def _derivatives(function: ModelFunction, data: Any, point: Array) -> Any:
    energy = partial(_energy, function, data)
    return *jax.value_and_grad(energy)(point), jax.hessian(energy)(point)


def _fit(function: ModelFunction, data: tuple[Floats, Floats, float]) -> _Fit:
    """Newton's method. Under a link that bends, no step is longer than one."""
    point = np.zeros(len(data[0]))
    for _ in range(500):
        energy, slope, hessian = map(np.asarray, _derivatives(function, data, point))
        step = np.linalg.solve(hessian, slope)
        if step @ slope < 1e-3:
            break
        point = point - step / (1 if function is mean_model else max(1, np.abs(step).max()))
    root = np.linalg.inv(np.linalg.cholesky(hessian)).T
    return _Fit(point, root, float(np.log(root.diagonal()).sum() - energy))


@partial(_jit, static_argnums=(0, 1))
def _nuts(function: ModelFunction, length: int, key: Array, data: Any, mode: Any, root: Any) -> Any:
    """Each chain's parameters, its terms of the geometric bridge, and its divergences."""

    def energy(z: Array) -> Any:
        return _energy(function, data, mode + root @ z)

    start, advance = hmc(energy, algo="NUTS")

    def step(state: Any, _: None) -> Any:
        state = advance(state)
        return state, (state.z, state.potential_energy, state.diverging)

    def chain(key: Array) -> Any:
        normal_key, chain_key = jax.random.split(key)
        normal = jax.random.normal(normal_key, (length + 2, len(mode))).at[0].set(0)
        on_normal = jax.vmap(energy)(normal)
        state = start(
            normal[1], WARMUP, adapt_mass_matrix=False, target_accept_prob=0.85, rng_key=chain_key
        )
        z, on_chain, diverging = (
            each[WARMUP:] for each in jax.lax.scan(step, state, length=WARMUP + length)[1]
        )

        def log_ratio(z: Array, energies: Array) -> Array:  # of the posterior to Laplace's normal
            return on_normal[0] - energies + (z * z).sum(1) / 2  # type: ignore[no-any-return]

        halves = jnp.stack([log_ratio(normal[2:], on_normal[2:]), -log_ratio(z, on_chain)]) / 2
        return mode + z @ root.T, jnp.exp(halves), diverging

    return jax.vmap(chain)(jax.random.split(key, CHAINS))
