"""Times `liftwatch.estimate` beside gbstats and NumPyro's NUTS, on fresh counts.

    python benchmarks/per_look.py PYTHON_WITH_GBSTATS

Times are on the clock, for one look. gbstats needs numpy 1, so it has its own interpreter.
It returns at once, with no estimate, while the control has no converters, so its time on the rows
with few converters varies from run to run.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import liftwatch

Counts = tuple[NDArray[np.int64], NDArray[np.int64]]
Row = tuple[str, float, float, str]

REPEATS = 3
PEER_CALLS = 200  # an even sample of the looks stands for them all
GBSTATS = """
import json, sys, time
from gbstats.bayesian.tests import EffectBayesianABTest, EffectBayesianConfig
from gbstats.models.statistics import ProportionStatistic

def seconds(looks):
    start = time.perf_counter()
    for units, converters in looks:
        control, *treatments = (ProportionStatistic(n=n, sum=x) for n, x in zip(units, converters))
        for treatment in treatments:
            EffectBayesianABTest(control, treatment, EffectBayesianConfig()).compute_result()
    return (time.perf_counter() - start) / len(looks)

looks = json.load(sys.stdin)
print(min(seconds(looks) for _ in range(int(sys.argv[1]))))
"""


def measure(peer_python: Path) -> list[Row]:
    """Rows of (work, our seconds, the peer's seconds, the peer)."""
    rows = []
    for arms in (2, 3, 5, 10):
        cases = {
            "10,000 looks at 0.5%": experiment(arms, 10_000, 1000, 0.005),
            "10,000 looks at 20.0%": experiment(arms, 10_000, 1000, 0.2),
            "100 looks, about 30 converters": experiment(arms, 100, 60, 0.005),
        }
        for case, counts in cases.items():
            work, ours = f"estimate, {arms} arms, {case}", liftwatch_seconds(counts)
            rows.append((work, ours, gbstats_seconds(counts, peer_python), "gbstats"))
            if arms == 2 and len(counts[0]) > 100:
                rows.append((work, ours, nuts_seconds(counts), "compiled NUTS"))
    return rows


def experiment(arms: int, looks: int, look_every: int, rate: float) -> Counts:
    rng = np.random.default_rng()
    units = rng.multinomial(look_every, np.full(arms, 1 / arms), looks)
    return units.cumsum(0), rng.binomial(units, rate * rng.lognormal(0, 0.02, arms)).cumsum(0)


def liftwatch_seconds(counts: Counts) -> float:
    return fastest(lambda: liftwatch.estimate(*counts)) / len(counts[0])


def gbstats_seconds(counts: Counts, python: Path) -> float:
    looks = np.stack(counts, axis=1)
    sample = looks[:: max(1, len(looks) * (looks.shape[2] - 1) // PEER_CALLS)]
    command = [str(python), "-c", GBSTATS, str(REPEATS)]
    return float(subprocess.check_output(command, input=json.dumps(sample.tolist()), text=True))


def nuts_seconds(counts: Counts) -> float:
    """1,000 + 4,000 draws under a single normal prior, with the whole sampler compiled once."""
    import jax
    from numpyro.infer import MCMC, NUTS

    from liftwatch.analysis.numpyro_model import conversion_model

    @jax.jit
    def sample(units: jax.Array, converters: jax.Array) -> object:
        chain = MCMC(NUTS(conversion_model), num_warmup=1000, num_samples=4000, progress_bar=False)
        chain.run(jax.random.key(0), converters, units, 0.1)
        return chain.get_samples()

    # JAX's default single precision gives out at the later looks, which would slow it down.
    looks = np.stack(counts, axis=1)[10:100:30].astype(np.float32)
    sample(*looks[0])  # compiles
    return fastest(lambda: jax.block_until_ready([sample(*look) for look in looks])) / len(looks)


def fastest(work: Callable[[], object]) -> float:
    """The least of a few timings. A run that takes seconds is steady enough alone."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    for work, ours, theirs, peer in measure(Path(sys.argv[1])):
        print(
            f"{work:52}{ours * 1e6:7.0f} µs   {peer:14}{theirs * 1e6:8.0f} µs{theirs / ours:8.1f}×"
        )
