import numpy as np
import pytest
from scipy import stats

from liftwatch.analysis.estimates.classical import classical_tests, fisher_test
from liftwatch.analysis.totals import Totals


def p_values(x0, n0, x1, n1, better="higher"):
    tests = classical_tests(Totals.from_counts([[n0, n1]], [[x0, x1]]), better)
    return {name: (p.one_sided.item(), p.two_sided.item()) for name, p in tests.items()}


def random_tables(count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        n = np.rint(10 ** rng.uniform(0.8, 4.5, 2)).astype(int)
        x = rng.binomial(n - 2, 10 ** rng.uniform(-2.5, -0.1) * rng.uniform(0.8, 1.2, 2)) + 1
        yield int(x[0]), int(n[0]), int(x[1]), int(n[1])


def by_scipy(x0, n0, x1, n1, alternative):
    table = [[x1, n1 - x1], [x0, n0 - x0]]
    sd0, sd1 = (np.sqrt(x * (n - x) / n / (n - 1)) for x, n in ((x0, n0), (x1, n1)))
    z = (x1 / n1 - x0 / n0) / np.sqrt(x0 * (n0 - x0) / n0**3 + x1 * (n1 - x1) / n1**3)
    ahead = (z > 0) == (alternative == "greater")

    def halved(p):
        return p / 2 if ahead else 1 - p / 2, p

    def welch(side):
        return stats.ttest_ind_from_stats(x1 / n1, sd1, n1, x0 / n0, sd0, n0, False, side).pvalue

    return {
        "z": halved(2 * stats.norm.sf(abs(z))),
        "t": (welch(alternative), welch("two-sided")),
        "chi2": halved(stats.chi2_contingency(table, False).pvalue),
        "g": halved(stats.chi2_contingency(table, False, "log-likelihood").pvalue),
        "fisher": (stats.fisher_exact(table, alternative).pvalue, stats.fisher_exact(table).pvalue),
    }


@pytest.mark.parametrize(("better", "alternative"), [("higher", "greater"), ("lower", "less")])
def test_every_test_agrees_with_scipy(better, alternative):
    extremes = [(0, 2000, 10, 2000), (100, 2000, 0, 2000), (3, 10, 7, 10), (9, 9, 1, 400)]
    far_tails = [(1000, 100_000, 2000, 100_000), (1, 10**6, 30, 100), (1000, 10**5, 9000, 10**5)]
    for table in [*extremes, *far_tails, *random_tables(60)]:
        ours = p_values(*table, better)
        for name, expected in by_scipy(*table, alternative).items():
            assert ours[name] == pytest.approx(expected, rel=1e-6, abs=1e-290), (name, table)


def test_the_worked_example_of_trencseni():
    found = p_values(245, 518, 240, 482)
    assert found["z"][0] == pytest.approx(0.215, abs=5e-4)
    assert found["fisher"][0] == pytest.approx(0.234, abs=5e-4)


@pytest.mark.parametrize("units", [10**9, 10**10, 10**12])
def test_at_huge_counts_every_test_is_the_z_test(units):
    x0 = units * 3 // 10
    found = p_values(x0, units, x0 + round(1.5 * np.sqrt(0.42 * units)), units)
    for name, (one_sided, two_sided) in found.items():
        assert one_sided == pytest.approx(stats.norm.sf(1.5), abs=2e-5), name
        assert two_sided == pytest.approx(2 * stats.norm.sf(1.5), abs=4e-5), name


def test_fisher_with_few_converters_among_a_billion_units_is_the_binomial_test():
    one_sided, _ = p_values(10, 10**9, 22, 10**9)["fisher"]
    assert one_sided == pytest.approx(stats.binom.sf(21, 32, 0.5), rel=1e-6)


def test_without_variation_only_fisher_is_defined():
    for converters in (0, 999):
        found = p_values(converters, 999, converters, 999)
        assert found.pop("fisher") == (1, 1)
        assert np.isnan(list(found.values())).all()


def test_an_empty_arm_has_no_p_value():
    assert np.isnan(list(p_values(2, 5, 0, 0).values())).all()


def test_each_treatment_is_tested_against_the_control_at_each_look():
    totals = Totals.from_counts([[50, 60, 70], [90, 95, 99]], [[5, 9, 2], [10, 11, 30]])
    found = fisher_test(totals).one_sided
    assert found.shape == (2, 2)
    assert found[1, 1] == pytest.approx(stats.fisher_exact([[30, 69], [10, 80]], "greater").pvalue)
