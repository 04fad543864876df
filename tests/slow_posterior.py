"""The posteriors by brute force, sharing no code with the engine.

A dense grid for two arms and Sobol points for more, spread widely around each scale's mode.
"""

from functools import cache

import numpy as np
from scipy.special import betaincinv, expit, gammaincinv, log_expit, logsumexp, ndtr, ndtri, softmax
from scipy.stats import qmc

# For each link: the log likelihood, the mean, and the mean's derivative.
LINKS = {
    "logit": (
        lambda t, x, n: x * log_expit(t) + (n - x) * log_expit(-t),
        expit,
        lambda t: expit(t) * expit(-t),
    ),
    "log": (lambda t, x, n: x * t - n * np.exp(t), np.exp, np.exp),
    "identity": (lambda t, x, n: x * t - n * t * t / 2, lambda t: t, np.ones_like),
}


def slow_posterior(x, n, prior=None, *, link="logit", origin=0.0, sign=1, power=17, margin=0.0):
    """Without `prior` the arms are independent, and x and n include their priors."""
    x, n = np.asarray(x, float), np.asarray(n, float)
    if prior is None:
        means = LINKS[link][1](_independent(x, n, link, power))
        return _summaries(means, np.full(2**power, 0.5**power), origin, sign, margin)
    scales = list(zip(prior.sd, np.log(prior.weights), strict=True))
    rough = softmax([_draw(x, n, link, sd, 10)[1] + weight for sd, weight in scales])
    thetas, weights, masses = [], [], []
    for (sd, weight), share in zip(scales, rough, strict=True):
        fewer = int(np.clip(-np.log2(share + 1e-30) / 2, 0, power - 12))
        theta, log_mass, within = _draw(x, n, link, sd, power - fewer)
        thetas.append(theta), weights.append(within), masses.append(log_mass + weight)
    weight = np.concatenate([w * share for w, share in zip(weights, softmax(masses), strict=True)])
    means = LINKS[link][1](np.concatenate(thetas, axis=1))
    return _summaries(means, weight, origin, sign, margin)


def slow_evidence(x, n, sd):
    return np.array([_draw(np.array(x), np.array(n), "logit", each, 15)[1] for each in sd])


def _summaries(means, weight, origin, sign, margin):
    diff = means[1:] - means[0]
    lift = diff / np.abs(means[0] + origin)
    base = abs(means[0] @ weight + origin)
    best = (sign * means).max(0)
    low, high = np.transpose([_ends(each, weight) for each in lift])
    diff_low, diff_high = np.transpose([_ends(each, weight) for each in diff])
    return {
        "lift": diff @ weight / base,
        "low": low,
        "high": high,
        "diff": diff @ weight,
        "diff_low": diff_low,
        "diff_high": diff_high,
        "prob": (sign * lift > -margin) @ weight,
        "risk": np.maximum(-sign * diff, 0) @ weight / base,
        "prob_best": np.bincount((sign * means).argmax(0), weight, len(means)),
        "regret": (best - sign * means) @ weight / base,
    }


def _ends(values, weight):
    order = np.argsort(values)
    return np.interp([0.025, 0.975], np.cumsum(weight[order]) - weight[order] / 2, values[order])


def _independent(x, n, link, power):
    """Each arm's effect at the Sobol points, through its exact quantiles."""
    scores = np.linspace(-6, 6, 1201)
    thetas = []
    for a, size, z in zip(x, n, _normal_points(len(x), power), strict=True):
        if link == "logit":
            mean, rest = (
                betaincinv(a, size - a, ndtr(scores)),
                betaincinv(size - a, a, ndtr(-scores)),
            )
            exact = np.log(mean / rest)
        elif link == "log":
            exact = np.log(gammaincinv(a, ndtr(scores)) / size)
        else:
            exact = a / size + scores / np.sqrt(size)
        thetas.append(np.interp(z, scores, exact))
    return np.array(thetas)


def _draw(x, n, link, sd, power):
    """Effects shaped (arms, points), the log of the evidence, and weights that sum to one."""
    log_likelihood, mean, rate = LINKS[link]
    k = len(x)
    tie = (np.eye(k) - 1 / k) * 2 / sd**2
    theta = np.zeros(k)
    for _ in range(5000):
        p = expit(theta.mean())
        hessian = np.diag(n * rate(theta)) + tie + 2 * p * (1 - p) / k**2
        slope = x - n * mean(theta) - tie @ (theta - theta.mean()) + (1 - 2 * p) / k
        step = np.linalg.solve(hessian, slope)
        theta += step / max(1, np.abs(step).max())
        if step @ slope < 1e-6:
            break
    # With the differences from control first, Sobol points stratify them best.
    turn = np.vstack([np.eye(k)[1:] - np.eye(k)[0], np.full(k, 1 / k)])
    root = np.linalg.solve(turn, np.linalg.cholesky(turn @ np.linalg.inv(hessian) @ turn.T))
    heavy = 0.05 + 0.5 * np.minimum(np.abs(root).max(0), 1)[:, None]
    if k == 2:  # a plain grid, whose cells have an edge where the arms are equal
        equal = np.arcsinh(heavy[0] * (theta[0] - theta[1]) / (root[1, 0] - root[0, 0])) / heavy[0]
        step = 12 / 2 ** (power - 5)
        z = np.meshgrid(
            np.arange(-6, 6, step) + (equal + 6 + step / 2) % step, np.linspace(-6, 6, 32)
        )
        z = np.reshape(z, (2, -1))
        log_volume = np.full(z.shape[1], np.log(step * 12 / 31))
    else:
        z = _normal_points(k, power)
        log_volume = (z * z / 2).sum(0) - power * np.log(2)
    theta = theta[:, None] + root @ (np.sinh(heavy * z) / heavy)
    theta = np.clip(theta, -300, 300) if link != "identity" else theta
    log_weight = log_likelihood(theta, x[:, None], n[:, None]).sum(0)
    log_weight += log_volume + np.log(np.cosh(heavy * z)).sum(0) + np.linalg.slogdet(root)[1]
    middle = theta.mean(0)
    log_weight += log_expit(middle) + log_expit(-middle)
    log_weight -= ((theta - middle) ** 2).sum(0) / sd**2 + (k - 1) * np.log(sd)
    return theta, logsumexp(log_weight), softmax(log_weight)


@cache
def _normal_points(dimensions, power):
    return ndtri(qmc.Sobol(dimensions, seed=1, bits=52).random_base2(power)).T.copy()


def errors(posterior, exact):
    """Each error of a one-look posterior, as a share of the error that is allowed."""
    arms = len(exact["regret"])
    allowed = dict.fromkeys(["prob", "prob_best"], 1e-4 if arms == 2 else 1e-3)
    allowed |= {name: 1e-5 + 0.01 * abs(exact[name]) for name in ("lift", "risk", "regret")}
    for low, high in (("low", "high"), ("diff_low", "diff_high")):
        allowed |= dict.fromkeys([low, high], 0.01 * (exact[high] - exact[low]))
    return {
        name: float(np.max(np.abs(getattr(posterior, name)[0] - exact[name]) / limit))
        for name, limit in allowed.items()
    }


def random_counts(rng, arms):
    """From no converters to 10⁹ units, with even and lopsided splits and effects of any size."""
    size = 10 ** rng.uniform(0, 9) if rng.random() < 0.5 else 10 ** rng.uniform(1, 5)
    n = np.ceil(size * 10 ** -rng.uniform(0, rng.choice([0, 1, 2.5]), arms)).astype(int)
    base = rng.uniform(-8, 3)
    error = min(1, (n.min() * expit(base) * expit(-base)) ** -0.5)
    effect = rng.choice([0, error, 3 * error, 1.0])
    return rng.binomial(n, expit(base + effect * rng.normal(size=arms))), n
