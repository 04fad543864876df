"""A/A tests that were randomised by account, through whole runs: how often does one ship?

    python benchmarks/accounts.py [TESTS]

Each has 1,000 accounts over four weeks. Their numbers of users are Pareto with the index 1.3, and
the users of one account buy alike. A test counts as shipped if any of its looks says so.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch import Project

ACCOUNTS, DAYS = 1000, 28
SOURCES = """
[sources]
accounts = { path = "seen.parquet", unit = "account", alias = "user", arm = "arm", time = "at" }
users = { path = "seen.parquet", unit = "user", arm = "arm", time = "at" }
orders = { path = "orders.parquet", unit = "user", time = "at" }
linked = { path = "orders.parquet", unit = "user", time = "at", through = "accounts" }
"""
WAYS = {
    "by account, conversion": ("accounts", 20, '{ type = "conversion", source = "linked" }'),
    "by account, revenue": ("accounts", 20, '{ type = "revenue", source = "linked", value = "x" }'),
    "by user, conversion": ("users", 200, '{ type = "conversion", source = "orders" }'),
}


def write_events(folder: Path, tests: int, rng: np.random.Generator) -> None:
    count = tests * ACCOUNTS
    account = np.arange(count).repeat(
        np.minimum(2 * (1 + rng.pareto(1.3, count)), 5000).astype(int)
    )
    began = rng.uniform(0, DAYS, count)[account]
    day = began + rng.exponential(1, len(account))
    buys = rng.random(len(account)) < rng.beta(0.5, 3, count)[account]
    seen = pl.DataFrame(
        {
            "test": account // ACCOUNTS,
            "account": account + 1,
            "user": np.arange(len(account)) + 1,
            "arm": np.where(rng.random(count) < 0.5, "A", "B")[account],
            "at": (1_772_000_000e6 + day * 86_400e6).astype("datetime64[us]"),
            "x": rng.lognormal(3, 1, len(account)).round(2),
        }
    )
    seen.drop("x").filter(day < DAYS).write_parquet(folder / "seen.parquet")
    seen.filter(buys & (day < DAYS)).select("user", "at", "x").write_parquet(
        folder / "orders.parquet"
    )


def shipped(tests: int, seed: int | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_events(Path(folder), tests, np.random.default_rng(seed))
        tables = [
            f'[experiments."{way} {test}"]\ndescription = "{way}"\nsource = "{source}"\n'
            f'where = {{ test = {test} }}\narms = ["A", "B"]\nlook_every = {every}\n'
            f"metrics.m = {metric}"
            for way, (source, every, metric) in WAYS.items()
            for test in range(tests)
        ]
        Path(folder, "liftwatch.toml").write_text("\n".join([SOURCES, *tables]))
        project = Project(folder)
        assert project.run().ok
        query = """
            select description, count(distinct experiment) filter (looks.verdict = 'ship')
            from looks join experiments using (experiment) group by all order by all
        """
        return {way: count / tests for way, count in project.sql(query).rows()}


if __name__ == "__main__":
    for way, share in shipped(int(sys.argv[1]) if sys.argv[1:] else 300).items():
        print(f"{way}: {share:.1%} ship")
