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

from liftwatch.analysis.decision.outlook import outlook
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.analysis.decision.verdicts import Verdict, judge
from liftwatch.analysis.design import Design, Model, Rule
from liftwatch.analysis.estimates.bayes_factor import bayes_factor, needed_factor
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_shrunk
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.estimates.sequence import ALPHA, confidence_sequence
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR
from liftwatch.analysis.simulation.draws import (
    Baseline,
    Setting,
    draw_looks,
    means_from_prior,
    means_with_lift,
)
from liftwatch.analysis.simulation.plan import Measured, make_plan, measure
from liftwatch.analysis.simulation.stopping import (
    flat_prior_rule,
    peeking_z_test,
    shrunk_rules,
    thresholds_alone,
)
from liftwatch.analysis.totals import Enrolment, Totals
from liftwatch.analysis.trajectory import analyse

MOST_AA_SHIPS = 0.03
RARE, COMMON, REVENUE = Baseline(0.005), Baseline(0.05), Baseline(0.05, variation=1.5)
HALF = Baseline(0.5)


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
        yield seen["own"].ship.value <= MOST_AA_SHIPS


def dense_looks(last: float) -> np.ndarray:
    """Units at each look: every 1,000 up to a million, and then 0.1% apart."""
    units = [1000]
    while units[-1] < last:
        units.append(min(units[-1] + max(1000, units[-1] // 1000), int(last)))
    return np.array(units)


def first_ships(each: Setting, units: np.ndarray, random) -> np.ndarray:
    """The units at each A/A run's first `ship`, or infinity. No other verdict stops a run."""
    design, found = each.design, []
    few = replace(each, runs=50)
    for _ in range(each.runs // few.runs):
        first = np.full(few.runs, np.inf)
        for block in draw_looks(few, means_with_lift(few, 0), random, np.diff(units, prepend=0)):
            totals = block.totals["metric"]
            # Only a look with the factor can ship, so the engine is spared the others.
            factor = bayes_factor(totals, design.models["metric"]).max(axis=1)
            rows = np.flatnonzero(factor >= needed_factor(design))
            enrolment = Enrolment(totals.n[rows], np.zeros(len(rows)), None)
            verdicts = judge(design, enrolment, {"metric": totals[rows]})
            rows = rows[verdicts.verdict == Verdict.SHIP]
            np.minimum.at(first, rows // len(block.looks), totals.n[rows].sum(axis=1))
        found.append(first)
    return np.hstack(found)


def traffic_table(runs: int):
    """A run goes on after `tie` and `keep_control`, so this is the most that any team could see."""
    horizons = [10**power for power in range(4, 9)]
    header("A/A tests that ever ship", "split", *(f"{units:,}" for units in horizons))
    even, four = (50, 50), (25,) * 4
    cases = [
        *((each, split) for split in (even, four) for each in (RARE, COMMON, HALF, REVENUE)),
        *((each, split) for split in ((90, 10), (10, 90)) for each in (RARE, COMMON, REVENUE)),
    ]
    for seed, (baseline, split) in enumerate(cases, 400):
        each = setting(baseline, runs, split)
        first = first_ships(each, dense_looks(horizons[-1]), np.random.default_rng(seed))
        shares = [(first <= units).mean() for units in horizons]
        row(label(each), "/".join(map(str, split)), *(f"{share:.1%}" for share in shares))
        yield shares[-1] <= MOST_AA_SHIPS


def power_table(runs: int):
    """One treatment has a lift of some standard errors, as they stand at the last of 100 looks."""
    sizes = (0, 3, 4, 5)
    names = (f"{size} standard errors" if size else "A/A" for size in sizes)
    header("ship without → with the factor", "arms", "units", "standard error", *names)
    cases = [(COMMON, 10**power, 2) for power in range(4, 8)]
    cases += [(COMMON, 10**6, 4), (REVENUE, 10**6, 2)]
    for seed, (baseline, units, arms) in enumerate(cases, 500):
        each = replace(setting(baseline, runs, (1,) * arms), look_every=units // 100)
        judges = [thresholds_alone(each.design, "without", estimate_shrunk), own_rule(each)]
        variance = (1 + baseline.variation**2) / baseline.rate - 1
        error, cells = np.sqrt(2 * arms * variance / units), []
        for size in sizes:
            means = means_with_lift(each, size * error)
            seen = measure(each, means, judges, np.random.default_rng([seed, size])).values()
            cells.append(" → ".join(f"{one.ship.value:.{0 if size else 1}%}" for one in seen))
        row(label(each), arms, f"{units:,}", f"{100 * error:.2g}%", *cells)
    return ()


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
            bounds = confidence_sequence(block.totals["metric"], model.kind)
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
            waits = (units.sum(axis=1) - start)[verdicts != "continue"]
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
    "traffic": traffic_table,
    "power": power_table,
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
