"""However events are split, ordered, repeated or delayed, the looks are those of a rebuild."""

import os
import random
from datetime import datetime, timedelta
from fractions import Fraction

import duckdb
import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox
from recount import as_time, recount

from liftwatch.storage import layout
from liftwatch.storage.counting.carried import unpacked

ARMS = ["A", "B", "C"]
FIRST = datetime(2026, 3, 1)
AMOUNTS = ["5", "19.99", "5.01", "-25", "-5", "0.1", "1000000000", "-1000000000"]
SEEDS = [
    1,
    *(
        pytest.param(seed, marks=pytest.mark.drill)
        for seed in range(2, int(os.environ.get("LIFTWATCH_SEEDS", 8)))
    ),
]
DAYS = [timedelta(days=days) for days in range(4)]
WHERE = {
    (lambda x: x < 0): {"<": 0},
    (lambda x: 5 < x <= Fraction("19.99")): {">": 5, "<=": 19.99},
    (lambda x: abs(x) < 10**9): {"not": ["1000000000", "-1000000000"]},
}
NEGATIVE, MIDDLING, ORDINARY = WHERE
SPENT = {"type": "revenue", "value": "amount"}
METRICS = {
    "bought": {"type": "conversion"},
    "spent": SPENT,
    "soon": SPENT | {"type": "mean", "window": (DAYS[0], DAYS[2]), "cap": 20},
    "back": {"type": "conversion", "window": (DAYS[1], DAYS[3])},
    "middling": {"type": "mean", "where": MIDDLING},
    "then": SPENT | {"where": NEGATIVE, "after": "middling"},
    "net": SPENT | {"where": ORDINARY, "minus": "then", "cap": "p75"},
    "basket": SPENT | {"type": "mean", "per": "row", "where": ORDINARY},
    "per_return": {"type": "ratio", "numerator": "net", "denominator": "back"},
    "median": SPENT | {"type": "quantile", "q": 0.5},
}


def as_table(metric):
    table = metric | ({} if metric["type"] == "ratio" else {"source": "orders"})
    if "window" in metric:
        table["window"] = [f"{end.days}d" for end in metric["window"]]
    return table | {"where": {"amount": WHERE[metric["where"]]} if "where" in metric else None}


class Story:
    """Random events, with ties, returning units, units in several arms, orphans and refunds."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        step = [timedelta(hours=1), timedelta(days=1), timedelta(seconds=1.25)][seed % 3]
        ticks = timedelta(days=20) // step

        def later(time, most):
            return time + step * rng.randrange(-2, max(2, int(ticks * most)))

        self.exposures, self.orders = [], []
        for unit in map("u{}".format, range(150)):
            time, arm = later(FIRST, 1), rng.choice(ARMS)
            if rng.random() < 0.95:
                self.exposures.append((unit, arm, time))
            while rng.random() < 0.3:
                again = rng.choice([arm, arm, *ARMS, "holdout"])
                self.exposures.append((unit, again, later(time, 0.2)))
            while rng.random() < 0.5:
                paid = later(time, 0.2)
                self.orders.append((unit, paid.date() if seed % 2 else paid, rng.choice(AMOUNTS)))
        self.every = rng.choice([3, 7, 10])
        self.start = FIRST + timedelta(days=1) if rng.random() < 0.3 else None
        self.end = FIRST + timedelta(days=17) if rng.random() < 0.3 else None
        self.metrics = METRICS

    def configure(self, project):
        metrics = {name: as_table(metric) for name, metric in self.metrics.items()}
        return project.shop(
            arms=ARMS,
            look_every=self.every,
            metrics=metrics,
            orders={"id": "id"},
            start=self.start and self.start.isoformat(),
            end=self.end and self.end.isoformat(),
        )

    def batches(self, rows, time_of):
        """A large first batch and small later ones, with some rows late and some sent again."""
        ordered = sorted(rows, key=time_of)
        batches = [[] for _ in range(4)]
        for index, row in enumerate(ordered):
            due = max(0, int(index / len(ordered) * 10) - 6)
            delay = self.rng.randrange(4) if self.rng.random() < 0.02 else 0
            batches[min(due + delay, 3)].append(row)
            if self.rng.random() < 0.05:
                self.rng.choice(batches[due:]).append(row)
        for batch in batches:
            self.rng.shuffle(batch)
        return batches

    def check(self, project, exposures, orders):
        totals, looks = recount(
            exposures, orders, ARMS, self.every, self.metrics, self.start, self.end
        )
        found = project.rows("select look, as_of, units, in_several_arms from looks")
        assert {look: tuple(rest) for look, *rest in found} == looks
        _, stored = project.stored_looks("e")
        found = project.rows("select metric, look, arm, n, converters, total, mean, cap from arms")
        assert len(found) == len(totals)
        for metric, look, arm, n, converters, total, mean, cap in found:
            right, where = totals[metric, look, arm], (metric, look, arm)
            assert (n, total, cap) == (right.n, right.total, right.cap), where
            assert METRICS[metric]["type"] != "conversion" or converters == total
            off = 0.005 if right.m2 is None else 1e-12
            assert mean == (
                None if right.mean is None else pytest.approx(float(right.mean), off)
            ), where
            if right.m2 is not None:
                m2 = stored[metric].m2[look - 1, ARMS.index(arm)]
                assert m2 == pytest.approx(right.m2, 1e-9, 1e-9), where


def assert_same_results(project, rebuilt):
    for view in ("looks", "arms", "trajectory", "health", "doubts"):
        query = f"from {view} order by all"
        assert_frame_equal(project.sql(query), rebuilt.sql(query), rel_tol=1e-9, abs_tol=1e-12)
    assert tally(project) == tally(rebuilt)


def tally(project):
    """All that the doubts rest on, which these stories are too small to raise."""
    with duckdb.connect(layout.store_file(project.folder), read_only=True) as con:
        [(packed,)] = con.execute("select packed from carried").fetchall()
    found = unpacked(packed).tally.items()
    return {topic: (own.labels, own.keys.tolist(), own.sums.tolist()) for topic, own in found}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_batching_gives_a_recount_and_a_rebuild(tmp_path, seed):
    story = Story(seed)
    project, rebuilt = (story.configure(Sandbox(tmp_path / name)) for name in ("parts", "whole"))
    numbered = [(*order, f"o{index}") for index, order in enumerate(story.orders)]
    batches = zip(
        story.batches(story.exposures, lambda row: row[2]),
        story.batches(numbered, lambda row: as_time(row[1])),
        strict=True,
    )
    exposures, orders = [], []
    for name, (new_exposures, new_orders) in enumerate(batches):
        for target in (project, rebuilt):
            target.seen(*new_exposures, name=name)
            target.write(f"orders/{name}.csv", "user,at,amount,id", new_orders)
        project.run_ok()
        exposures += new_exposures
        orders += new_orders
        story.check(project, exposures, [order[:3] for order in set(orders)])

    rebuilt.run_ok()
    assert_same_results(project, rebuilt)
    assert project.health().total() == len(exposures)
    for metric in story.metrics.keys() - {"per_return"}:
        assert project.health(metric).total() == len(orders)
