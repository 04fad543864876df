"""Measures variance reduction on real purchases, and prints docs/variance-reduction.md's tables.

    python benchmarks/variance.py FOLDER_WITH_JOURNEY_AND_CDNOW [FIRST_DAY]

Customers are split at random for a test of 28 days, which begins FIRST_DAY days into the data.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from regressions import history_terms, raw_and_adjusted

from liftwatch.analysis.decision.verdicts import Verdict, judge
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.totals import Enrolment, Totals

DAYS, SPLITS, LIFT = 28, 1000, 0.15
MODEL = Model("revenue")
DESIGN = Design(("A", "B"), (0.5, 0.5), {"m": MODEL}, "m", {})


class Purchases:
    def __init__(self, path: Path, first_day: float) -> None:
        read = pl.read_csv(path, try_parse_dates=True)
        times = read["time"] if "time" in read else read["date"].cast(str).str.to_datetime("%Y%m%d")
        times = times.to_numpy()
        _, self.unit = np.unique(read[:, 0], return_inverse=True)
        self.day = (times - times.min()) / np.timedelta64(1, "D") - first_day
        self.amount = read["value"].to_numpy()
        near = (self.day > -90) & (self.day < DAYS)
        self.units = self.unit.max() + 1
        self.unit, self.day, self.amount = self.unit[near], self.day[near], self.amount[near]

    def enrol(self, rng, at_first_visit: bool):
        """Each customer's day of enrolment; infinite for those who never come."""
        if not at_first_visit:
            return rng.uniform(0, DAYS, self.units)
        first = np.full(self.units, np.inf)
        np.minimum.at(first, self.unit[self.day >= 0], self.day[self.day >= 0])
        return first

    def between(self, low, high, values=None):
        """Each customer's sum from `low` to before `high`."""
        low, high = (np.broadcast_to(end, self.units)[self.unit] for end in (low, high))
        values = self.amount if values is None else values
        return np.bincount(self.unit, values * ((low <= self.day) & (self.day < high)), self.units)

    def at_look(self, enrolled, day):
        """Who has enrolled, their revenue, and our covariates."""
        own = enrolled < day
        history = (self.between(enrolled - 90, enrolled, values)[own] for values in (None, 1))
        return own, self.between(enrolled, day)[own], history_terms(*history, enrolled[own])


def lift_of(totals: Totals) -> float:
    return estimate_naive(totals, MODEL).lift.item()


def growthbook(y, arm, earlier) -> float:
    """Its regression adjustment: one slope on one covariate, over the raw control mean."""
    left = y - np.cov(y, earlier)[0, 1] / earlier.var(ddof=1) * earlier
    return (left[arm == 1].mean() - left[arm == 0].mean()) / y[arm == 0].mean()


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def scatter(name: str, data: Purchases, at_first_visit: bool) -> None:
    rng, lifts, seen = np.random.default_rng(0), [], []
    for _ in range(SPLITS):
        enrolled = data.enrol(rng, at_first_visit)
        own, y, covariates = data.at_look(enrolled, DAYS)
        arm = rng.integers(2, size=len(y))
        earlier = (data.between(enrolled - days, enrolled)[own] for days in (14, 90))
        raw, adjusted = map(lift_of, raw_and_adjusted("revenue", y, arm, covariates))
        lifts.append([raw, *(growthbook(y, arm, each) for each in earlier), adjusted])
        found = estimate_naive(
            raw_and_adjusted("revenue", y * (1 + LIFT * arm), arm, covariates)[1], MODEL
        )
        seen.append([found.low.item() <= LIFT <= found.high.item(), found.lift.item()])
    raw, *variances = np.var(lifts, axis=0)
    (covers, mean), error = np.mean(seen, axis=0), np.std(seen, axis=0)[1] / SPLITS**0.5
    when = "first visit" if at_first_visit else "random times"
    shares = (f"{variance / raw:.2f}" for variance in variances)
    row(
        name,
        when,
        *shares,
        f"{variances[2] / variances[0]:.2f}",
        f"{covers:.1%}",
        f"{mean:.2%} ± {100 * error:.2f}",
    )


def verdicts(data: Purchases, runs: int = SPLITS // 2) -> None:
    """Looks every other day, with no minimum duration."""
    rng, ships = np.random.default_rng(1), []
    for _ in range(runs):
        enrolled, arms = data.enrol(rng, False), rng.integers(2, size=data.units)
        looks = [data.at_look(enrolled, day) for day in range(2, DAYS + 1, 2)]
        units = np.array([np.bincount(arms[own]) for own, _, _ in looks], float)
        for lift in (0, 2 * LIFT):
            pairs = [
                raw_and_adjusted("revenue", y * (1 + lift * arms[own]), arms[own], c)
                for own, y, c in looks
            ]
            for each in zip(*pairs, strict=True):
                totals = Totals(
                    *map(np.vstack, zip(*(vars(t).values() for t in each), strict=True))
                )
                found = judge(DESIGN, Enrolment(units, 0 * units[:, 0], None), {"m": totals})
                ships.append(units.sum(1)[found.verdict == Verdict.SHIP].min(initial=np.inf))
    ships = np.reshape(ships, (runs, 2, 2))
    row("", "A/A ships", f"ships at a lift of {2 * LIFT:.0%}", "mean units, counting all if none")
    for name, (same, lifted) in zip(("raw", "adjusted"), ships.transpose(2, 1, 0), strict=True):
        mean = np.minimum(lifted, data.units).mean()
        row(
            name,
            f"{np.isfinite(same).mean():.1%}",
            f"{np.isfinite(lifted).mean():.0%}",
            f"{mean:,.0f}",
        )


if __name__ == "__main__":
    folder, first_day = Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 120
    journey, cdnow = (
        Purchases(folder / f"{n}.csv.gz", first_day) for n in ("journey_baskets", "cdnow")
    )
    row(
        "data",
        "enrolment",
        "GrowthBook, 14 days",
        "90 days",
        "liftwatch",
        "÷ 14 days",
        "covers",
        "mean lift",
    )
    for name, data in (("Journey", journey), ("CDNOW", cdnow)):
        for at_first_visit in (False, True):
            scatter(name, data, at_first_visit)
    verdicts(journey)
