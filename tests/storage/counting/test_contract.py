"""Counting on tables in memory, with no file and no store."""

import os
import pickle
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from liftwatch.analysis.together import Shared
from liftwatch.storage.counting.carried import unpacked
from liftwatch.storage.counting.count import count
from liftwatch.storage.counting.reading.reader import Job, Reader
from liftwatch.storage.counting.reading.rows import Rows
from liftwatch.storage.counting.reading.workspace import workspace
from liftwatch.storage.database import lent, memory_database, run
from liftwatch.storage.events.columns import key_expression
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Settings

BATCHES = 3
SPENT = {"type": "revenue", "value": "amount"}
METRICS = {"bought": {"type": "conversion", "value": "amount"}, "spent": SPENT | {"cap": 30}}
TIMED = {"time": "at", "id": "id"}
SOURCES = {
    "timed": {"s": TIMED},
    "untimed": {"s": {"rows": "events"}},
    "snapshots": {"s": {"rows": "snapshots"}},
    "nameless": {"s": {"time": "at", "unit": None}},
    "linked": {"s": TIMED | {"alias": "login"}, "o": TIMED | {"unit": "login", "through": "s"}},
}
COLUMNS = ["user", "arm", "amount", "id", "login"]


def define(sources, metrics, **keys):
    experiment = {"source": "s", "arms": ["A", "B"], "look_every": 4, "metrics": metrics} | keys
    document = {
        "sources": {name: {"unit": "user", "arm": "arm"} | own for name, own in sources.items()},
        "experiments": {"e": experiment},
    }
    return Definition.of("e", Settings.model_validate(document), document)


@pytest.fixture(scope="module")
def con():
    with memory_database("") as con:
        yield con


def store(con, definition, events):
    """`events` are (batch, taken back in, hour, *COLUMNS), and each batch is one file."""
    schema = dict.fromkeys(["added", "removed", "hour"], int) | {f"text:{c}": str for c in COLUMNS}
    frame = pl.DataFrame(events, schema, orient="row").sort("added", maintain_order=True)
    time = "timestamp '2026-03-01' + to_hours(hour)" if definition.exposures.time else "null"
    with lent(con, frame) as listed:
        for name, source in definition.sources.items():
            run(
                con,
                f"""
                create or replace temp table {name} as
                select *, line as row, {key_expression(source)} as key from (
                    select * exclude (hour), added as file, row_number() over () as line,
                        ({time})::timestamp as time, null::timestamp as day_end, false as fine,
                        "text:amount"::decimal(38, 15) as "number:amount"
                    from {listed}
                )
                """,
            )


def counted(con, definition, batch, scratch, earlier=None):
    columns = dict.fromkeys(COLUMNS)
    sources = {n: Rows(n, source, n, batch, columns) for n, source in definition.sources.items()}
    with workspace(con, scratch) as space:
        return Shared(count)(Reader(space), Job(definition, sources), earlier)


def by_look(found):
    """Every number of each look."""
    grids = [found.as_of.astype(np.int64), found.by_phase, found.in_several_arms]
    for whole, _, cap in found.metrics.values():
        grids += [whole.n, *whole.converters, *whole.total, *whole.products.values(), cap]
    rows = np.column_stack([np.reshape(grid, (len(found.as_of), -1)) for grid in grids])
    return dict(enumerate(np.nan_to_num(rows, nan=-1).tolist(), start=found.first_look))


def assert_same_tallies(one, other):
    for ours, theirs in ((one.tally, other.tally), (one.parts, other.parts)):
        assert ours.keys() == theirs.keys()
        for topic, counts in ours.items():
            assert (counts.labels, *counts.keys) == (theirs[topic].labels, *theirs[topic].keys)
            # Past those comes the wear, which tells how the sums came about.
            np.testing.assert_allclose(counts.sums[:5], theirs[topic].sums[:5], 1e-9, 1e-9)


USERS = [f"u{number}" for number in range(60)]
ORDINARY = [
    (1, None, i, user, "AB"[i % 2], str(i % 3), None, f"l{user}")
    for i, user in enumerate(USERS * 2)
]
EVENTS = st.tuples(
    st.integers(1, BATCHES),
    st.sampled_from([None, None, None, BATCHES]),
    st.integers(30, 150),
    st.sampled_from([*USERS[44:], "U59", "new", "newer", "newest", None]),
    st.sampled_from(["A", "B", None]),
    st.sampled_from(["19.99", "5", "-5", "0", "1000000000", None]),
    st.sampled_from([None, "x", "y"]),
    st.sampled_from(["lu50", "lu51", "LU52", "u53", "shared", None]),
).filter(lambda event: event[0] != event[1])


@pytest.mark.parametrize("kind", SOURCES)
@settings(
    max_examples=int(os.environ.get("LIFTWATCH_SEEDS", 4)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(EVENTS, min_size=8, max_size=25))
def test_any_batches_or_shares_end_as_one_count_of_them_all(con, tmp_path, kind, events):
    metrics = (
        METRICS | {"soon": SPENT | {"window": "5h"}} if "time" in SOURCES[kind]["s"] else METRICS
    )
    if kind == "linked":
        metrics = {name: metric | {"source": "o"} for name, metric in metrics.items()}
    definition = define(SOURCES[kind], metrics, segments=["amount"])
    store(con, definition, ORDINARY + events)
    looks, carried = {}, None
    for batch in range(1, BATCHES + 1):
        last, carried = counted(con, definition, batch, tmp_path, carried)
        looks = {look: row for look, row in looks.items() if look < last.first_look} | by_look(last)
        carried = unpacked(carried.packed())
    whole, _ = counted(con, definition, BATCHES, tmp_path)
    with patch.dict(os.environ, LIFTWATCH_ROWS_AT_ONCE="400"):
        in_shares, _ = counted(con, definition, BATCHES, tmp_path)
    assert looks == by_look(whole) == by_look(in_shares)
    assert_same_tallies(last, whole)
    assert_same_tallies(in_shares, whole)


def test_sums_and_cross_products_by_stratum_equal_those_of_each_look_counted_afresh(con, tmp_path):
    rng, days = np.random.default_rng(0), ["2026-03-01", "2026-03-05", "2026-03-09"]
    definition = define(
        {"s": {"time": "at", "rows": "events"}},
        {
            "above": SPENT | {"cap": 60, "where": {"id": "x"}},
            "below": SPENT | {"where": {"id": "y"}},
            "m": {"type": "ratio", "numerator": "above", "denominator": "below"},
        },
        phases=[{"from": day, "split": [1, 1]} for day in days],
    )
    arms = rng.integers(2, size=30)
    amounts = [
        (unit, 10 * unit + rng.integers(200), rng.integers(2), Fraction(int(cents), 100))
        for unit, cents in zip(
            rng.integers(30, size=150), rng.integers(-500, 5000, 150), strict=True
        )
    ]
    events = [(1, None, 10 * u, f"u{u}", "AB"[arm], None, None, None) for u, arm in enumerate(arms)]
    events += [
        (1, None, at, f"u{u}", None, str(float(x)), "xy"[i], None) for u, at, i, x in amounts
    ]
    store(con, definition, events)
    found, _ = counted(con, definition, 1, tmp_path)

    def afresh(look, arm, stratum):
        """Shaped (values, units)."""
        until, values = 10 * (4 * look + 3) if look < 7 else np.inf, np.zeros((30, 2), object)
        for unit, at, value, amount in amounts:
            values[unit, value] += amount * int(at <= until)
        hours = 10 * np.arange(30)
        own = (hours <= until) & (arms == arm)
        own &= stratum is None or np.minimum(hours // 96, 2) == stratum
        return np.minimum(values[own], [60, 10**9]).T

    whole, phases, _ = found.metrics["m"]
    assert len(phases) == 3 and whole.n.shape == (8, 2)
    for stratum, moments in [(None, whole), *enumerate(moments for moments, _ in phases)]:
        for cell in np.ndindex(8, 2):
            values = afresh(*cell, stratum)
            assert moments.n[cell] == len(values[0])
            assert [total[cell] for total in moments.total] == [float(v.sum()) for v in values]
            for (i, j), product in moments.products.items():
                a, b = values[i], values[j]
                exact = (a * b).sum() - Fraction(a.sum() * b.sum()) / max(len(a), 1)
                assert product[cell] == pytest.approx(float(exact), rel=1e-12, abs=1e-12)


def test_what_is_carried_can_hold_no_code():
    plain = pickle.dumps(os.getcwd)
    assert unpacked(len(plain).to_bytes(8) + pa.compress(plain, "lz4", asbytes=True)) is None
