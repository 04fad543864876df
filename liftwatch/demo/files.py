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


@dataclass(frozen=True)
class Truth:
    """What one experiment is simulated from."""

    units_per_day: int
    rate: float
    lifts: dict[str, float]
    seed: int


TRUTHS = {
    "checkout": Truth(4000, 0.04, {"old": 0, "new": 0.12}, seed=522),
    "popup": Truth(1500, 0.04, {"no_popup": 0, "popup": -0.15}, seed=201),
    "search": Truth(1500, 0.04, {"classic": 0, "recent": 0.01, "popular": 0.10}, seed=305),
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
    units = pl.concat(_simulate(name, truth) for name, truth in TRUTHS.items()).sort(
        "seen_at", maintain_order=True
    )
    units = units.with_row_index("user_id", offset=100_001)
    orders = units.drop_nulls("paid_at").sort("paid_at", "user_id").with_row_index("order_id", 1)
    ends = [_START + timedelta(days=day) for day in (0, *BATCH_DAYS)]
    return [
        Batch(
            day,
            {
                "assignments": units.filter(pl.col("seen_at").is_between(*span, "left")).select(
                    "user_id", "test", "variant", "seen_at"
                ),
                "orders": orders.filter(pl.col("paid_at").is_between(*span, "left")).select(
                    "order_id", "user_id", "paid_at", "amount"
                ),
            },
        )
        for day, span in zip(BATCH_DAYS, pairwise(ends), strict=True)
    ]


def _simulate(name: str, truth: Truth) -> pl.DataFrame:
    """One row per unit; `paid_at` is null unless it buys."""
    rng = np.random.RandomState(truth.seed)  # unlike a Generator, the same in every numpy release
    size = truth.units_per_day * BATCH_DAYS[-1]
    seen = rng.uniform(0, BATCH_DAYS[-1] * _DAY, size).astype(np.int64)
    arm = (rng.uniform(size=size) * len(truth.lifts)).astype(np.int64)
    buys = rng.uniform(size=size) < truth.rate * (1 + np.array([*truth.lifts.values()]))[arm]
    paid = seen + 30 + rng.exponential(900, size).astype(np.int64)
    return pl.select(
        test=pl.lit(name),
        variant=pl.Series(list(truth.lifts)).gather(arm),
        seen_at=_time(seen),
        paid_at=pl.when(pl.Series(buys)).then(_time(paid)),
        amount=pl.Series(rng.lognormal(np.log(50), 0.6, size)),
    )


def _time(seconds: np.ndarray) -> pl.Expr:
    return pl.lit(_START) + pl.duration(seconds=pl.lit(pl.Series(seconds)))
