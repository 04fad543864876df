"""The demo's files: its project file, and simulated events in batches. Nothing is run here."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.storage import layout

PROJECT_FILE = files(__package__).joinpath("liftwatch.toml").read_text(encoding="utf-8")
BATCH_DAYS = (1, 3, 10, 21)
"""A batch is exported at the end of each of these days."""

_START = datetime(2025, 3, 3)
_DAY = 86_400
_BROWSERS = {"Chrome": 0.6, "Safari": 0.27, "Edge": 0.08, "Firefox": 0.05}
_DAYS_OF_HISTORY = 45


@dataclass(frozen=True)
class Truth:
    """What one experiment is simulated from."""

    units_per_day: int
    rate: float
    lifts: dict[str, float]
    seed: int
    broken_in: str | None = None
    """A browser in which nobody can buy in the treatment."""


TRUTHS = {
    "checkout": Truth(4000, 0.04, {"old": 0, "new": 0.12}, seed=522),
    "popup": Truth(1500, 0.04, {"no_popup": 0, "popup": -0.15}, seed=201),
    "search": Truth(1500, 0.04, {"classic": 0, "recent": 0.01, "popular": 0.10}, seed=305),
    "refill": Truth(500, 0.06, {"manual": 0, "one_click": 0.15}, seed=1, broken_in="Firefox"),
}


@dataclass(frozen=True)
class Batch:
    """The rows of each source that have come in up to the end of `day`."""

    day: int
    rows: dict[str, pl.DataFrame]

    def paths(self, folder: Path) -> list[Path]:
        return [folder / "data" / source / f"day-{self.day:02}.csv" for source in self.rows]

    def write(self, folder: Path) -> None:
        """Leaves alone a file that is already there."""
        for path, rows in zip(self.paths(folder), self.rows.values(), strict=True):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(".part")
                rows.write_csv(draft, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)
                draft.replace(path)


def write_project_file(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    layout.project_file(folder).write_text(PROJECT_FILE, encoding="utf-8")


def holds_demo(folder: Path) -> bool:
    path = layout.project_file(folder)
    return path.is_file() and path.read_bytes().startswith(PROJECT_FILE.split("\n")[0].encode())


def batches() -> list[Batch]:
    rows = pl.concat(
        (_regulars if truth.broken_in else _visitors)(truth).with_columns(test=pl.lit(name))
        for name, truth in TRUTHS.items()
    ).with_columns(user_id=100_000 + pl.struct("seen_at", "test", "unit").rank("dense"))
    units = rows.unique("user_id").sort("user_id")
    orders = rows.drop_nulls("paid_at").sort("paid_at", "user_id").with_row_index("order_id", 1)
    ends = [_START + timedelta(days=day) for day in (-_DAYS_OF_HISTORY, *BATCH_DAYS)]
    is_refill, paid = pl.col("test") == "refill", ("order_id", "user_id", "paid_at", "amount")
    sources = {
        "assignments": (
            units.select("user_id", "test", "variant", "browser", "seen_at"),
            "seen_at",
        ),
        "orders": (orders.filter(~is_refill).select(paid), "paid_at"),
        "refills": (orders.filter(is_refill).select(paid), "paid_at"),
    }
    return [
        Batch(
            day,
            {
                name: frame.filter(pl.col(time).is_between(*span, "left"))
                for name, (frame, time) in sources.items()
            },
        )
        for day, span in zip(BATCH_DAYS, pairwise(ends), strict=True)
    ]


def _visitors(truth: Truth) -> pl.DataFrame:
    """One row per unit; `paid_at` is null unless it buys."""
    rng = np.random.RandomState(truth.seed)  # unlike a Generator, the same in every numpy release
    size = truth.units_per_day * BATCH_DAYS[-1]
    seen = rng.uniform(0, BATCH_DAYS[-1] * _DAY, size).astype(np.int64)
    arm = (rng.uniform(size=size) * len(truth.lifts)).astype(np.int64)
    buys = rng.uniform(size=size) < truth.rate * (1 + np.array([*truth.lifts.values()]))[arm]
    paid = seen + 30 + rng.exponential(900, size).astype(np.int64)
    return pl.select(
        unit=pl.int_range(size),
        variant=pl.Series(list(truth.lifts)).gather(arm),
        seen_at=_time(seen),
        paid_at=pl.when(pl.Series(buys)).then(_time(paid)),
        amount=pl.Series(rng.lognormal(np.log(50), 0.6, size)),
        browser=pl.Series(rng.choice(list(_BROWSERS), size, p=list(_BROWSERS.values()))),
    )


def _regulars(truth: Truth) -> pl.DataFrame:
    """Customers with a pace of their own, whose `rate` is of orders a day. One row per order."""
    rng, days = np.random.RandomState(truth.seed), _DAYS_OF_HISTORY + BATCH_DAYS[-1]
    size = truth.units_per_day * BATCH_DAYS[-1]
    seen = rng.uniform(0, BATCH_DAYS[-1] * _DAY, size).astype(np.int64)
    arm = rng.randint(len(truth.lifts), size=size)
    browser = rng.choice(list(_BROWSERS), size, p=list(_BROWSERS.values()))
    buyer = np.arange(size).repeat(rng.poisson(days * rng.gamma(0.5, 2 * truth.rate, size)))
    paid = ((rng.uniform(0, days, len(buyer)) - _DAYS_OF_HISTORY) * _DAY).astype(np.int64)
    effect = np.where(
        (arm > 0) & (browser == truth.broken_in), -1, np.array([*truth.lifts.values()])[arm]
    )
    amount = rng.lognormal(np.log(30), 0.4, size)[buyer] * (
        1 + effect[buyer] * (paid >= seen[buyer])
    )
    units = pl.select(
        unit=pl.int_range(size),
        variant=pl.Series(list(truth.lifts)).gather(arm),
        seen_at=_time(seen),
        browser=pl.Series(browser),
    )
    orders = pl.select(unit=pl.Series(buyer), paid_at=_time(paid), amount=pl.Series(amount))
    joined = units.join(orders.filter(pl.col("amount") > 0), "unit", "left")
    return joined.select("unit", "variant", "seen_at", "paid_at", "amount", "browser")


def _time(seconds: np.ndarray) -> pl.Expr:
    return pl.lit(_START) + pl.duration(seconds=pl.lit(pl.Series(seconds)))
