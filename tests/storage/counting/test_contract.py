"""Counting on tables in memory, with no file and no store."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from liftwatch.analysis.metrics.kind import Term, Value
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.count import Earlier, count
from liftwatch.storage.counting.events import Rows
from liftwatch.storage.counting.looks import Base, cut_looks
from liftwatch.storage.counting.relations import from_frame
from liftwatch.storage.counting.sums.exact import Sums, add_up, moments_of
from liftwatch.storage.counting.tally import summed
from liftwatch.storage.counting.units import Units
from liftwatch.storage.database import attach_empty, memory_database, run
from liftwatch.storage.events.columns import key_expression
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Settings
from liftwatch.storage.state.looks import save_totals

BATCHES = 3
METRICS = {
    "bought": {"type": "conversion", "value": "amount"},
    "spent": {"type": "revenue", "value": "amount", "cap": 30},
}
SOURCES = {
    "timed": {"time": "at", "id": "id"},
    "untimed": {"rows": "events"},
    "snapshots": {"rows": "snapshots"},
}


def define(source, metrics):
    document = {
        "sources": {"s": {"unit": "user", "arm": "arm"} | source},
        "experiments": {
            "e": {"source": "s", "arms": ["A", "B"], "look_every": 4, "metrics": metrics}
        },
    }
    return Definition.of("e", Settings.model_validate(document), document)


@pytest.fixture(scope="module")
def con():
    with memory_database("") as con:
        attach_empty(con, "experiment")
        run(con, "use experiment")
        yield con


def stored(con, definition, events):
    """`events` are (batch, taken back in, user, arm, hour, amount, id), each batch one file."""
    names = ["added", "removed", "text:user", "text:arm", "hour", "text:amount", "text:id"]
    types = [int, int, str, str, int, str, str]
    frame = pl.DataFrame(events, dict(zip(names, types, strict=True)), orient="row")
    time = "timestamp '2026-03-01' + to_hours(hour)" if definition.exposures.time else "null"
    run(
        con,
        f"""
        create or replace temp table stored as
        select *, {key_expression(definition.exposures)} as key from (
            select * exclude (hour), added as file, row_number() over () as line,
                ({time})::timestamp as time, null::timestamp as day_end, false as fine,
                "text:amount"::decimal(38, 15) as "number:amount"
            from {from_frame(con, "given", frame.sort("added", maintain_order=True))}
        )
        """,
    )
    columns = dict.fromkeys(["user", "arm", "amount", "id"])
    return lambda batch: {"s": Rows("stored", batch, columns)}


def state(con):
    tables = ("enrolment", "totals", "sums", summed("tally"))
    return [run(con, f"from {table} order by all") for table in tables]


USERS = [f"u{number}" for number in range(40)]
ORDINARY = [(1, None, user, "AB"[i % 2], i, str(i % 3), None) for i, user in enumerate(USERS * 2)]
EVENTS = st.tuples(
    st.integers(1, BATCHES),
    st.sampled_from([None, None, None, BATCHES]),
    st.sampled_from([*USERS[24:], "U39", "new", "newer", "newest", None]),
    st.sampled_from(["A", "B", None]),
    st.integers(20, 110),
    st.sampled_from(["19.99", "5", "-5", "0", "1000000000", None]),
    st.sampled_from([None, "x", "y"]),
).filter(lambda event: event[0] != event[1])


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.drill] * (kind != "timed")) for kind in SOURCES]
)
@settings(
    max_examples=4,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(EVENTS, min_size=12, max_size=25))
def test_any_batches_end_as_one_count_of_them_all(con, kind, events):
    windowed = {"soon": METRICS["spent"] | {"window": "5h"}} if kind == "timed" else {}
    definition = define(SOURCES[kind], METRICS | windowed)
    rows, earlier = stored(con, definition, ORDINARY + events), None
    for batch in range(1, BATCHES + 1):
        save_totals(con, definition, counted := count(con, definition, rows(batch), earlier))
        earlier = Earlier(
            {"s": batch},
            "enrolment",
            "tally",
            Sums("sums", "largest", "levels", "bins"),
            counted.clock,
        )
    in_batches = state(con)
    save_totals(con, definition, count(con, definition, rows(BATCHES)))
    assert in_batches == state(con)


def test_sums_and_cross_products_by_stratum_equal_those_of_each_look_counted_afresh(con):
    rng, definition = np.random.default_rng(0), define({"time": "at"}, {"m": METRICS["spent"]})
    units = pl.DataFrame({"number": range(30)}).with_columns(
        unit=pl.col("number").cast(str),
        unit_hash=pl.col("number").hash(),
        key=pl.col("number").hash(),
        place=10 * pl.col("number"),
        arm=rng.integers(2, size=30),
        stratum=rng.integers(3, size=30),
    )
    amounts = units.sample(150, with_replacement=True, seed=1).with_columns(
        metric=0,
        size=0,
        value=rng.integers(2, size=150),
        known_at=pl.col("place") + rng.integers(200, size=150),
        amount=(pl.Series(rng.integers(-500, 5000, 150)) / 100).cast(pl.Decimal(38, 15)),
    )
    enrolled = Units(from_frame(con, "some_units", units), strata=3)
    looks = cut_looks(con, definition, enrolled, Clock(), Base())
    values = {"m": (Value((Term("m"),), cap=60), Value((Term("m"),)))}
    sums, _ = add_up(con, values, 2, from_frame(con, "some_amounts", amounts), looks)

    def afresh(look, arm, stratum=None):
        """Shaped (units, values)."""
        until = 10 * (4 * look - 1) if look < 8 else np.inf
        own = units.filter(pl.col("place") <= until, arm=arm)
        found = np.zeros((30, 2), object)
        for row in amounts.filter(pl.col("known_at") <= until).to_dicts():
            found[row["number"], row["value"]] += Fraction(row["amount"])
        own = own if stratum is None else own.filter(stratum=stratum)
        return np.minimum(found[own["number"].to_numpy()], [60, 10**9])

    by_stratum = run(con, f"select look, arm, stratum, i, n, total from {sums.exact} where i = j")
    assert len(by_stratum) == 8 * 2 * 3 * 2
    for *cell, i, n, total in by_stratum:
        assert (n, total) == (len(afresh(*cell)), afresh(*cell)[:, i].sum())
    for *cell, i, j, product in run(
        con, f"select look, arm, i, j, product from {moments_of(sums.exact)}"
    ):
        a, b = afresh(*cell)[:, i], afresh(*cell)[:, j]
        exact = (a * b).sum() - Fraction(a.sum() * b.sum()) / max(len(a), 1)
        assert product == pytest.approx(float(exact), rel=1e-12, abs=1e-12)
