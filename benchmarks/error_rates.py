"""Measures what the rule promises, and prints the tables of docs/rule.md.

    python benchmarks/error_rates.py [--runs N] [TABLE ...]

Experiments have the default rule, no minimum duration, and 100 looks of 1,000 units unless their
table says otherwise. Exits 1 if a promise is broken.
"""

import argparse
import sys
import time
from dataclasses import replace

import numpy as np

from liftwatch.analysis.confidence_sequence import ALPHA, confidence_sequence
from liftwatch.analysis.design import Design, Model, Rule
from liftwatch.analysis.estimates import estimate_naive
from liftwatch.analysis.outlook import outlook
from liftwatch.analysis.planning import Measured, make_plan, measure
from liftwatch.analysis.priors import DEFAULT_PRIOR, normal
from liftwatch.analysis.sample_ratio import sample_ratio_p
from liftwatch.analysis.simulation import (
    Baseline,
    Setting,
    draw_looks,
    means_from_prior,
    means_with_lift,
)
from liftwatch.analysis.stopping import flat_prior_rule, peeking_z_test, shrunk_rules
from liftwatch.analysis.totals import Enrolment, Totals
from liftwatch.analysis.trajectory import analyse
from liftwatch.analysis.validity import MISMATCH_P

MOST_AA_SHIPS = 0.03
RARE, COMMON, REVENUE = Baseline(0.005), Baseline(0.05), Baseline(0.05, variation=1.5)


def setting(baseline, runs, split=(1, 1), prior=DEFAULT_PRIOR) -> Setting:
    model = Model("revenue" if baseline.variation else "conversion", prior)
    arms, shares = tuple(map(str, range(len(split)))), tuple(np.divide(split, sum(split)))
    design = Design(arms, shares, {"metric": model}, "metric", {})
    return Setting(design, {"metric": baseline}, runs=runs)


def time_plan(rate: float = 0.05, runs: int = 2000) -> tuple[float, int]:
    """CPU seconds for a whole two-arm plan, and the looks that its three scenarios span."""
    two_arms = setting(Baseline(rate), runs)
    start = time.process_time()
    plan = make_plan(two_arms, lift=0.1)
    return time.process_time() - start, len(plan.scenarios) * runs * two_arms.looks


def own_rule(each: Setting):
    return shrunk_rules(each.design, {"own": each.design.rule})


def label(each: Setting) -> str:
    baseline = each.baselines["metric"]
    return f"{'revenue' if baseline.variation else 'conversion'} {100 * baseline.rate:g}%"


def percent(measured: Measured, decimals: int = 1) -> str:
    if measured.error is None:
        return "–"
    return f"{100 * measured.value:z.{decimals}f}% ± {100 * measured.error:.{decimals}f}"


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def aa_table(runs: int):
    header("A/A tests that ship", "arms", "liftwatch", "flat prior", "peeking z-test")
    cases = [(RARE, 2), (COMMON, 2), (REVENUE, 2), (RARE, 4), (COMMON, 4)]
    for seed, (baseline, arms) in enumerate(cases):
        aa = setting(baseline, runs, (1,) * arms)
        judges = [own_rule(aa), flat_prior_rule(aa.design, "flat"), peeking_z_test(aa.design, "z")]
        seen = measure(aa, means_with_lift(aa, 0), judges, np.random.default_rng(seed))
        row(label(aa), arms, *(percent(outcome.ship) for outcome in seen.values()))
        if arms == 2:
            yield seen["own"].ship.value <= MOST_AA_SHIPS


def loss_table(runs: int):
    header("metric", "arms", "prior", "true lifts", "ship", "mean loss", "overstated by")
    default, wide = ("default", DEFAULT_PRIOR), ("normal, sd 0.3", normal(0.3))
    cases = [
        (RARE, 2, default, 1),
        (COMMON, 2, default, 1),
        (COMMON, 4, default, 1),
        (REVENUE, 2, default, 1),
        (COMMON, 2, default, 5),
        (COMMON, 2, wide, 1),
        (COMMON, 2, wide, 5),
    ]
    for seed, (baseline, arms, (name, prior), too_wide) in enumerate(cases, 100):
        each, random = setting(baseline, runs, (1,) * arms, prior), np.random.default_rng(seed)
        means = means_from_prior(each, prior.scaled(1 / too_wide), random)
        seen = measure(each, means, [own_rule(each)], random)["own"]
        truth = "from the prior" if too_wide == 1 else f"{too_wide}× smaller"
        numbers = percent(seen.ship), percent(seen.loss, 3), percent(seen.overstatement)
        row(label(each), arms, name, truth, *numbers)
        if too_wide == 1:
            yield seen.loss.value < Rule.max_risk
            yield abs(seen.overstatement.value) < 3 * seen.overstatement.error


def sequence_table(runs: int, lift: float = 0.1):
    """Over 1,000 looks."""
    header("ever wrong", "split", "sequence", "naive interval", "sample ratio")
    cases = [(each, split) for each in (RARE, COMMON, REVENUE) for split in ((50, 50), (90, 10))]
    for seed, (baseline, split) in enumerate(cases, 200):
        each = replace(setting(baseline, runs, split), looks=1000)
        model, diff = each.design.models["metric"], lift * baseline.rate
        wrong = np.zeros((3, runs), bool)
        for block in draw_looks(each, means_with_lift(each, lift), np.random.default_rng(seed)):
            bounds = confidence_sequence(block.totals["metric"], model.type)
            naive = estimate_naive(block.totals["metric"], model)
            misses = [
                (bounds.low > lift)
                | (bounds.high < lift)
                | (bounds.diff_low > diff)
                | (bounds.diff_high < diff),
                (naive.low > lift) | (naive.high < lift),
                sample_ratio_p(block.enrolment.units, each.design.shares)[:, None] < MISMATCH_P,
            ]
            wrong |= np.reshape(misses, (3, runs, -1)).any(axis=2)
        sequence, fixed, ratio = wrong.mean(axis=1)
        row(
            label(each),
            "/".join(map(str, split)),
            f"{sequence:.1%}",
            f"{fixed:.1%}",
            f"{ratio:.2%}",
        )
        yield sequence <= ALPHA
        yield ratio <= MISMATCH_P + 3 * np.sqrt(MISMATCH_P / runs)


def wait_table(runs: int):
    """The real further units over the forecast ones, with looks 5% apart up to 3,000× the start."""
    header("real wait ÷ forecast", "made at", "10%", "25%", "median", "75%", "90%")
    for seed, (rate, start) in enumerate([(0.05, 20_000), (0.2, 100_000)], 300):
        each, random = setting(Baseline(rate), runs // 10), np.random.default_rng(seed)
        units = np.geomspace(start / 2, start * 1500, 165).round().repeat(2).reshape(-1, 2)
        joining = np.diff(units, axis=0, prepend=0).astype(int)
        enrolment, ratios = Enrolment(units, np.zeros(len(units)), None), []
        for means in means_from_prior(each, DEFAULT_PRIOR, random):
            totals = Totals.from_counts(units, random.binomial(joining, means).cumsum(axis=0))
            verdicts = analyse(each.design, enrolment, {"metric": totals}).looks["verdict"]
            waits = (units.sum(axis=1) - start)[(verdicts != "continue").to_numpy()]
            first = Enrolment(units[:1], np.zeros(1), None)
            if forecast := outlook(each.design, first, {"metric": totals[:1]}).units_to_verdict:
                ratios.append(waits.min(initial=start * 3000) / forecast)
        spread = np.quantile(ratios, [0.1, 0.25, 0.5, 0.75, 0.9])
        row(label(each), f"{start:,} units", *(f"{ratio:.2f}" for ratio in spread))
    return ()


def speed_table(runs: int):
    header("plan, 2,000 runs", "CPU seconds", "µs a look")
    for rate in (0.005, 0.05, 0.2):
        seconds, looks = time_plan(rate)
        row(f"conversion {100 * rate:g}%", f"{seconds:.1f}", f"{1e6 * seconds / looks:.1f}")
    return ()


TABLES = {
    "aa": aa_table,
    "loss": loss_table,
    "sequence": sequence_table,
    "wait": wait_table,
    "speed": speed_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(unknown)}")
    kept = [holds for name in arguments.tables or TABLES for holds in TABLES[name](arguments.runs)]
    print(f"\n{sum(kept)} of {len(kept)} checks hold.")
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
