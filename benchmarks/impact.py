"""Whether `impact` covers the true total of what was shipped, over simulated portfolios.

python benchmarks/impact.py [PORTFOLIOS]
"""

import sys

import numpy as np

from liftwatch.analysis.decision.impact import impacts
from liftwatch.analysis.decision.verdicts import DECISIONS, Verdict, judge
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates.posterior import estimate_all
from liftwatch.analysis.simulation.draws import Baseline, Setting, draw_looks, means_from_prior

MODEL, EXPERIMENTS, LOOKS = Model(), 50, 20
DESIGN = Design(("A", "B"), (0.5, 0.5), {"m": MODEL}, "m", {})
SETTING = Setting(DESIGN, {"m": Baseline(0.05)}, LOOKS, look_every=5000, runs=EXPERIMENTS)


def portfolio(random: np.random.Generator) -> list[float] | None:
    """The true sum of differences, the shrunk one with its interval, and the naive one."""
    means = means_from_prior(SETTING, MODEL.prior, random)
    [block] = draw_looks(SETTING, means, random)
    verdicts = judge(DESIGN, block.enrolment, block.totals).verdict.reshape(EXPERIMENTS, LOOKS)
    stops = LOOKS * np.arange(EXPERIMENTS) + np.isin(verdicts, DECISIONS).argmax(1)
    shipped = verdicts.ravel()[stops] == Verdict.SHIP
    if not shipped.any():
        return None
    columns = estimate_all(block.totals["m"][stops[shipped]], MODEL).trajectory_columns()
    rows = zip(*(values[:, 0] for values in columns.values()), strict=True)
    [found] = impacts({"metric": "m", **dict(zip(columns, row, strict=True))} for row in rows)
    return [np.diff(means[shipped]).sum(), *found.shrunk_diff, found.naive_diff[0]]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    drawn = (portfolio(random) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 600))
    true, shrunk, low, high, naive = np.transpose(list(filter(None, drawn)))
    print(f"The interval covers in {np.mean((low <= true) & (true <= high)):.1%} of {len(true)}.")
    for name, sums in (("shrunk", shrunk), ("naive", naive)):
        print(f"The {name} sum overstates by {sums.sum() / true.sum() - 1:.1%}.")
