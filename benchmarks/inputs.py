"""Freshly drawn projects to measure on: 30 days of exposures, and an order for every twentieth."""

import secrets
from pathlib import Path

import duckdb

SOURCES = """
[sources.assignments]
path = "assignments"
unit = "user_id"
arm = "variant"
time = "seen_at"

[sources.orders]
path = "orders"
unit = "user_id"
time = "paid_at"
"""
METRICS = [
    'bought = { type = "conversion", source = "orders" }',
    'revenue = { type = "revenue", source = "orders", value = "amount" }',
    'orders = { type = "mean", source = "orders" }',
    'capped = { type = "revenue", source = "orders", value = "amount", cap = 100 }',
    'same_day = { type = "conversion", source = "orders", window = "1d" }',
]
DAY = 86_400


class Shop:
    """A project folder whose events are a function of a unit's number."""

    def __init__(self, folder: Path, units: int, *, experiments: int = 1, metrics: int = 2) -> None:
        self.folder, self.units, self.experiments = folder, units, experiments
        self.metrics = metrics
        self._salt, self._written, self._files = secrets.randbits(30), 0, 0
        for source in ("assignments", "orders"):
            (folder / source).mkdir(parents=True)
        tables = [
            f'[experiments.e{index}]\nsource = "assignments"\narms = ["old", "new"]\n'
            + (f"where = {{ test = {index} }}\n" if experiments > 1 else "")
            + "\n".join([f"[experiments.e{index}.metrics]", *METRICS[:metrics]])
            for index in range(experiments)
        ]
        (folder / "liftwatch.toml").write_text("\n\n".join([SOURCES, *tables]))

    def add(self, units: int, *, late: bool = False, suffix: str = "csv") -> "Shop":
        """One more file per source. With `late`, a tenth of the events are up to a day late."""
        delay = f"if({self._draw(1)} < 0.1, {self._draw(2)} * {DAY}, 0)" if late else "0"
        test = f", hash(i, 9) % {self.experiments} as test" if self.experiments > 1 else ""
        events = f"""
            with events as (
                select i, 'u' || (hash(i, {self._salt}) >> 20) as user_id,
                    if({self._draw(3)} < 0.5, 'old', 'new') as variant,
                    timestamp '2026-03-01'
                        + to_seconds((i * {30 * DAY / self.units} - {delay})::bigint) as seen_at
                from range({self._written}, {self._written + units}) as numbers(i)
            )
        """
        queries = {
            "assignments": f"select user_id, variant, seen_at{test} from events",
            "orders": f"""
                select user_id, seen_at + to_seconds(({self._draw(4)} * 60)::bigint) as paid_at,
                    round(exp(3 + ln({self._draw(5)} / (1 - {self._draw(5)})) / 3), 2) as amount
                from events where {self._draw(6)} < if(variant = 'new', 0.0505, 0.0495)
            """,
        }
        self._written, self._files = self._written + units, self._files + 1
        for source, query in queries.items():
            path = self.folder / source / f"{self._files:05}.{suffix}"
            copy = f"copy ({events} {query}) to '{path}'"
            duckdb.execute(f"set enable_progress_bar = false; {copy}").fetchall()
        return self

    def _draw(self, stream: int) -> str:
        return f"((hash(hash(i, {stream}), {self._salt}) >> 11) + 0.5) / 2 ^ 53"
