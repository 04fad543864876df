from dataclasses import replace

import pytest

from liftwatch.analysis.priors import past
from liftwatch.analysis.priors.past import PastExperiment, screen


def outcome(experiment):
    screening = screen([experiment])
    assert len(screening.kept) + len(screening.skipped) == 1
    return next(iter(screening.skipped), "kept")


@pytest.mark.parametrize(
    ("units", "shares", "expected"),
    [
        ([50_100, 49_900], None, "kept"),
        ([58, 42], None, "kept"),
        ([330_000, 340_000, 330_000], None, "kept"),
        ([52_000, 48_000], None, past.UNPLANNED_MISMATCH),
        ([90_000, 10_000], None, past.UNPLANNED_MISMATCH),
        ([52_000, 48_000], [0.52, 0.48], "kept"),
        ([90_000, 10_000], [0.9, 0.1], "kept"),
        ([90_000, 10_000], [0.5, 0.5], past.MISMATCH),
        ([330_000, 340_000, 330_000], [1 / 3] * 3, past.MISMATCH),
        ([1000], None, past.ONE_ARM),
        ([1000, 0], None, past.ONE_ARM),
    ],
)
def test_the_split_is_judged_against_the_plan_or_else_an_equal_one(units, shares, expected):
    converters = [n // 10 for n in units]
    assert outcome(PastExperiment.from_counts("a", units, converters, shares)) == expected


def test_an_experiment_without_converters_is_skipped():
    assert outcome(PastExperiment.from_counts("a", [999, 999], [0, 0])) == past.NO_CONVERTERS


def test_an_experiment_whose_units_changed_arms_is_skipped():
    experiment = PastExperiment.from_counts("a", [500, 500], [50, 60])
    assert outcome(replace(experiment, in_several_arms=100)) == "kept"
    assert outcome(replace(experiment, in_several_arms=101)) == past.SEVERAL_ARMS
