"""Measures ratios, means per row and quantiles, for docs/metrics.md and performance.md.

    python benchmarks/metrics.py coverage [BASKETS.csv.gz]
    python benchmarks/metrics.py peers PYTHON_WITH_TEA_TASTING_AND_GBSTATS
    python benchmarks/metrics.py speed PYTHON_WITH_TEA_TASTING_AND_GBSTATS
    python benchmarks/metrics.py features

gbstats needs numpy 1, and so pyarrow<20 beside it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import clusters
from projects import Sandbox

from liftwatch.analysis.decision.verdicts import Verdict, judge
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_conjugate
from liftwatch.analysis.totals import Enrolment

RUNS, LOOKS, UNITS = 1500, 20, 5000
SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
ROWS = {"type": "mean", "source": "orders"}
TIMED = {
    "revenue": {"m": SPENT},
    "mean per row": {"m": SPENT | {"type": "mean", "per": "row"}},
    "ratio, with its parts": {
        "m": {"type": "ratio", "numerator": "a", "denominator": "b"},
        "a": SPENT,
        "b": ROWS,
    },
    "quantile": {"m": SPENT | {"type": "quantile", "q": 0.95}},
    "percentile cap": {"m": SPENT | {"cap": "p99.9"}},
    "late window": {"m": SPENT | {"window": ["5m", "1d"]}},
    "after, with its step": {
        "m": SPENT | {"after": "a"},
        "a": ROWS | {"where": {"amount": {">": 40}}},
    },
    "minus, with its part": {
        "m": SPENT | {"minus": "a"},
        "a": SPENT | {"where": {"amount": {">": 90}}},
    },
}
PEERS = """
import json, sys, time
import polars as pl, tea_tasting as tt
from gbstats.frequentist.tests import FrequentistConfig, TwoSidedTTest
from gbstats.models.statistics import RatioStatistic, SampleMeanStatistic

data = pl.read_parquet(sys.argv[1])
if "amount" in data.columns:
    start = time.process_time()
    quantile = tt.Quantile("amount", 0.95, batch=20)  # all at once, its resamples need 37 GB
    tt.Experiment(m=quantile, variant="arm").analyze(data)
    sys.exit(print(time.process_time() - start))
tea = tt.Experiment(m=tt.RatioOfMeans("y", "x"), variant="arm").analyze(data)["m"]
def statistic(arm):
    y, x = (data.filter(arm=arm)[column] for column in "yx")
    y_, x_ = (SampleMeanStatistic(n=len(v), sum=v.sum(), sum_squares=(v * v).sum()) for v in (y, x))
    return RatioStatistic(len(y), y_, x_, (x * y).sum())
lift, diff = (
    TwoSidedTTest(*map(statistic, "AB"), FrequentistConfig(difference_type=kind)).compute_result()
    for kind in ("relative", "absolute")
)
print(json.dumps({
    "tea-tasting": [tea.rel_effect_size, tea.rel_effect_size_ci_lower, tea.rel_effect_size_ci_upper,
        tea.effect_size, tea.effect_size_ci_lower, tea.effect_size_ci_upper],
    "gbstats": [lift.expected, *lift.ci, diff.expected, *diff.ci],
}))
"""


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def coverage(baskets: str | None = None) -> None:
    """A/A splits, judged at every look; and the same with the treatment's values 5% larger."""
    draws = {"simulated": lambda rng: (*clusters.draw(rng, UNITS), UNITS)}
    if baskets:
        read = pl.read_csv(baskets)
        homes, unit = np.unique(read["household_id"], return_inverse=True)
        x = read["value"].to_numpy()
        draws = {"baskets": lambda rng: (rng.permutation(len(homes))[unit], x, len(homes))}
    row("data", "metric", "naive covers", "conjugate covers", "A/A ships")
    for data, draw in draws.items():
        for seed, (name, metric) in enumerate(clusters.METRICS.items()):
            rng, model, seen = np.random.default_rng(seed), Model(metric.type), []
            design = Design(("A", "B"), (0.5, 0.5), {name: model}, name, {})
            lift = 0 if name == "ratio" else 0.05  # a share over a limit has no simple true lift
            for _ in range(RUNS):
                unit, x, units = draw(rng)
                arm = rng.integers(2, size=units)
                same = clusters.totals(name, unit, x, arm, LOOKS)
                verdicts = judge(design, Enrolment(same.n, np.zeros(LOOKS), None), {name: same})
                lifted = clusters.totals(name, unit, x * (1 + lift * arm[unit]), arm, LOOKS)[-1:]
                found = estimate_naive(lifted, model), estimate_conjugate(lifted, model)
                covers = [each.low.item() <= lift <= each.high.item() for each in found]
                seen.append([*covers, Verdict.SHIP in verdicts.verdict])
            row(data, name, *(f"{share:.1%}" for share in np.mean(seen, axis=0)))


def events(units: int, seed: int, first: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A unit every ten seconds, with about five rows in the next hour."""
    rng = np.random.default_rng(seed)
    unit, x = clusters.draw(rng, units)
    seen = pl.DataFrame({"user": first + np.arange(units), "arm": rng.choice(["A", "B"], units)})
    seen = seen.with_columns(at=datetime(2026, 3, 1) + pl.duration(seconds=10 * pl.col("user")))
    later = pl.col("at") + pl.duration(seconds=pl.Series(rng.integers(3600, size=len(x))))
    return seen, seen[unit].with_columns(at=later, amount=x.round(2))


def write(project: Sandbox, name: int, seen: pl.DataFrame, orders: pl.DataFrame) -> None:
    for source, frame in (("seen", seen), ("orders", orders.drop("arm"))):
        (project.folder / source).mkdir(exist_ok=True)
        frame.write_csv(project.folder / source / f"{name}.csv", datetime_format="%F %T")


def ask(python: str, folder: Path, data: pl.DataFrame):
    data.write_parquet(folder / "data.parquet")
    return json.loads(subprocess.check_output([python, "-c", PEERS, folder / "data.parquet"]))


def peers(python: str) -> None:
    seen, orders = events(5000, seed=0)
    per_unit = orders.group_by("user").agg(y=pl.sum("amount"), x=pl.len().cast(float))
    with tempfile.TemporaryDirectory() as folder:
        project = Sandbox(Path(folder)).shop(metrics=TIMED["ratio, with its parts"])
        write(project, 1, seen, orders)
        project.run_ok()
        columns = "naive_lift, naive_low, naive_high, naive_diff, naive_diff_low, naive_diff_high"
        [own] = project.rows(f"select {columns} from latest where metric = 'm'")
        found = ask(python, project.folder, seen.join(per_unit, "user", how="left").fill_null(0))
    row("", "lift", "from", "to", "difference", "from", "to")
    for name, numbers in ({"liftwatch": own} | found).items():
        row(name, *(f"{x:.4%}" for x in numbers[:3]), *(f"{x:.5f}" for x in numbers[3:]))


def batches_of_events() -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """About a million rows; then three updates of 10,000."""
    return [events(200_000, 0), *(events(2000, k + 1, 200_000 + 2000 * k) for k in range(3))]


def timed(settings: dict[str, dict], batches) -> dict[str, np.ndarray]:
    """The seconds of `Project.run` at first and for an update, printed beside the first row's."""
    times: dict[str, np.ndarray] = {}
    with tempfile.TemporaryDirectory() as folder:
        write(warm := Sandbox(Path(folder, "warm")).shop(), 0, *batches[1])
        warm.run_ok()
        for name, keys in settings.items():
            project, seconds = Sandbox(Path(folder, "p")).shop(**keys), []
            for number, batch in enumerate(batches):
                write(project, number, *batch)
                start = time.perf_counter()
                project.run_ok()
                seconds.append(time.perf_counter() - start)
            times[name] = np.array([seconds[0], np.median(seconds[1:])])
            ratios = times[name] / next(iter(times.values()))
            row(name, *(f"{s:.1f} s ({r:.2f}×)" for s, r in zip(times[name], ratios, strict=True)))
            shutil.rmtree(project.folder)
    return times


def speed(python: str) -> None:
    batches = batches_of_events()
    ours = timed({name: {"metrics": each} for name, each in TIMED.items()}, batches)["quantile"][0]
    with tempfile.TemporaryDirectory() as folder:
        bootstrap = ask(python, Path(folder), batches[0][1].select("arm", "amount"))
    print(f"\ntea-tasting, one look: {bootstrap:.0f} s, {bootstrap / ours:.0f}× the first run.")


def features() -> None:
    """Every other row of outcomes is moved to before its unit's exposure."""
    sizes = {"browser": 5, "country": 40, "plan": 3}
    segments = {name: pl.col("user").hash(size) % size for name, size in sizes.items()}
    earlier = pl.col("at") - pl.duration(days=30 * (pl.int_range(pl.len()) % 2))
    batches = [
        (seen.with_columns(**segments), orders.with_columns(at=earlier))
        for seen, orders in batches_of_events()
    ]
    without = {"adjust": False}
    both = {"three segments": without | {"segments": list(sizes)}, "variance reduction": {}}
    timed({"neither": without, **both}, batches)


if __name__ == "__main__":
    {part.__name__: part for part in (coverage, peers, speed, features)}[sys.argv[1]](*sys.argv[2:])
