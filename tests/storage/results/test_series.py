import polars as pl
import pytest
from polars.testing import assert_series_equal

from liftwatch.storage.results.overview import read_overviews
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.series import MOST_LOOKS, read_series


def thinned_and_whole(project, units):
    project.shop(look_every=1, metrics={"bought": {"type": "conversion", "source": "orders"}})
    project.enrol({"A": (units // 7, units // 2), "B": (units // 5, units // 2)})
    project.run_ok()
    with open_results(project.folder) as results:
        [series] = read_series(results, read_overviews(results))["e"]["bought"]
    whole = project.sql(
        "select trajectory.*, regret from trajectory join arms using (look) "
        "where arms.arm = 'A' order by look"
    )
    return series, whole


def test_few_looks_are_all_kept(project):
    series, whole = thinned_and_whole(project, 70)
    assert series["look"] == whole["look"].to_list()
    for column, stored in {"naive": "naive_lift", "control_regret": "regret"}.items():
        assert_series_equal(pl.Series(stored, series[column]), whole[stored], rel_tol=1e-4)


def test_thinning_keeps_the_ends_and_the_swings(project):
    series, whole = thinned_and_whole(project, 1200)
    assert MOST_LOOKS / 2 < len(series["look"]) <= MOST_LOOKS + 2
    assert (series["look"][0], series["look"][-1]) == (1, 1201)
    lifts = [lift for lift in series["naive"] if lift is not None]
    extremes = whole["naive_lift"].min(), whole["naive_lift"].max()
    assert (min(lifts), max(lifts)) == pytest.approx(extremes, rel=1e-4)
    kept = whole["shrunk_lift"].gather([look - 1 for look in series["look"]])
    assert series["shrunk"] == pytest.approx(kept.to_list(), rel=1e-4)
