import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from rule_cases import analyse, experiment, values

from liftwatch.analysis.design import Model
from liftwatch.analysis.totals import Totals


def test_rows_are_keyed_by_metric_look_and_arm():
    tables = analyse(*experiment("1/10 2/20 3/12", guardrail="4/10 5/20 6/12"), first_look=7)
    assert tables.looks.select("look", "units").rows() == [(7, 42)]
    assert tables.arms.select("metric", "look", "arm", "n", "converters", "mean").rows() == [
        ("bought", 7, "A", 10, 1, 0.1),
        ("bought", 7, "B", 20, 2, 0.1),
        ("bought", 7, "C", 12, 3, 0.25),
        ("stayed", 7, "A", 10, 4, 0.4),
        ("stayed", 7, "B", 20, 5, 0.25),
        ("stayed", 7, "C", 12, 6, 0.5),
    ]
    assert tables.trajectory["arm"].to_list() == ["B", "C", "B", "C"]
    assert np.allclose(tables.trajectory["naive_diff"], [0, 0.15, -0.15, 0.1])


def test_later_looks_alone_give_the_same_rows():
    random = np.random.default_rng(5)
    joining = random.multinomial(300, [1 / 3] * 3, 40)
    converting = random.binomial(joining, [0.05, 0.07, 0.04])
    totals = Totals.from_counts(joining.cumsum(axis=0), converting.cumsum(axis=0))
    whole = analyse(*experiment(totals))
    tail = analyse(*experiment(totals[25:]), first_look=26)
    for name, table in vars(tail).items():
        expected = getattr(whole, name).filter(pl.col("look") >= 26)
        assert_frame_equal(table, expected, rel_tol=1e-9, abs_tol=1e-12)


def test_what_is_undefined_is_null_and_never_nan():
    for type in ("conversion", "revenue", "mean"):
        tables = analyse(*experiment("0/0 0/0", model=Model(type)))
        assert tables.arms["mean"].to_list() == [None, None]
        assert tables.trajectory.select("naive_lift", "sequence_low").row(0) == (None, None)
        for table in vars(tables).values():
            floats = table.select(pl.selectors.float()).fill_null(0)
            assert np.isfinite(floats.to_numpy()).all()


def test_one_order_an_arm_shows_means_and_no_naive_interval():
    tables = analyse(*experiment(values([7], [9]), model=Model("revenue")))
    assert tables.arms["mean"].to_list() == [7, 9]
    assert tables.trajectory["naive_low"][0] is None
    assert tables.looks["verdict"][0] == "collecting"


def test_no_looks_give_empty_tables_of_the_same_shape():
    design, enrolment, totals = experiment("1/10 2/10")
    empty = analyse(*experiment(totals["bought"][:0]))
    for name, table in vars(analyse(design, enrolment, totals)).items():
        assert_frame_equal(getattr(empty, name), table.clear())
