import numpy as np
import pytest

from liftwatch.analysis.decision.strays import first_hour, last_hour


def by_hour(times):
    return np.unique(np.floor(times).astype(int), return_counts=True)


@pytest.mark.parametrize("rows", [100, 2_000, 200_000])
def test_a_few_far_rows_move_neither_end(rows):
    times = np.random.default_rng(rows).uniform(0, 144, rows)
    strays = [-50_000, -47, *np.linspace(144 + 40, 144 + 47, max(2, rows // 1000))]
    hours = by_hour(np.append(times, strays))
    assert (first_hour(*hours), last_hour(*hours)) == (int(times.min()), int(times.max()))


@pytest.mark.parametrize(
    "times",
    [np.arange(0, 240, 0.5), np.repeat(np.arange(0, 240, 24), [90] * 9 + [1]), np.array([1, 900])],
    ids=["steady", "dates, the last just begun", "too few to tell"],
)
def test_sound_rows_keep_both_ends(times):
    hours = by_hour(times)
    assert (first_hour(*hours), last_hour(*hours)) == (int(times[0]), int(times[-1]))
