"""Does a learned prior predict real experiments better than the alternatives?

    python benchmarks/learned_prior.py FOLDER

FOLDER holds asos.csv (the ASOS Digital Experiments Dataset) and upworthy.csv (from the Upworthy
Research Archive, with the columns test, week, arm, impressions and clicks). No experiment takes
part in fitting the prior that it is scored under.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_shrunk
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.priors.learning import fit_prior, likelihoods
from liftwatch.analysis.priors.past import PastExperiment, screen
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior
from liftwatch.analysis.totals import Totals
from liftwatch.terminal import table

FAULTY_WEEKS = (201325, 201401)  # the archive's publishers report faulty randomisation
NORMALS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.7, 1.0)


def held_out_priors(experiments: list[PastExperiment], fold: dict[str, int]) -> dict[int, Prior]:
    """For each fold, what `prior learn` makes of all the others."""
    kept = screen(experiments).kept
    likelihood, folds = likelihoods(kept), np.array([fold[each.name] for each in kept])
    print(f"{len(kept):,} of {len(experiments):,} experiments are fit to learn from.")
    return {each: fit_prior(likelihood[folds != each]) for each in set(fold.values())}


def estimate(totals: Totals, prior: Prior | None):
    if prior is None:
        return estimate_naive(totals, Model())
    return estimate_shrunk(totals, Model(prior=prior), intervals=False)


def read_asos(path: Path) -> dict[str, list[Totals]]:
    """For each experiment, every treatment's looks against the control."""
    rows = (
        pl.read_csv(path, schema_overrides={"experiment_id": pl.String})
        .filter(pl.col("metric_id") == 1, pl.col("count_c") > 0, pl.col("count_t") > 0)
        .sort("experiment_id", "variant_id", "time_since_start")
    )
    experiments = defaultdict(list)
    for (name, _), looks in rows.group_by("experiment_id", "variant_id", maintain_order=True):
        units = looks.select("count_c", "count_t").to_numpy()
        rates = looks.select("mean_c", "mean_t").to_numpy()
        experiments[name].append(Totals.from_counts(units, np.rint(units * rates)))
    return experiments


def final_look(name: str, pairs: list[Totals]) -> PastExperiment:
    arms = [pairs[0][-1, 0], *(pair[-1, 1] for pair in pairs)]
    units, converters = np.array([(arm.n, arm.converters) for arm in arms]).T
    return PastExperiment.from_counts(name, units, converters)


def asos(path: Path) -> dict[str, float]:
    """The lift at each look in the first quarter of the sample, against the final naive lift."""
    experiments = read_asos(path)
    fold = {name: number for number, name in enumerate(experiments)}
    learned = held_out_priors([final_look(*each) for each in experiments.items()], fold)
    errors = defaultdict(list)
    for name, pairs in experiments.items():
        priors = {
            "naive": None,
            "normal 0.3": normal(0.3),
            "default": DEFAULT_PRIOR,
            "learned": learned[fold[name]],
        }
        for pair in pairs:
            early = pair[pair.n.sum(axis=1) <= pair.n[-1].sum() / 4]
            if not len(early.n):
                continue
            final = estimate(pair[-1:], None).lift.item()
            for label, prior in priors.items():
                errors[label].append((estimate(early, prior).lift[:, 0] - final) ** 2)
            errors["always zero"].append(np.full(len(early.n), final**2))
    by_look = {label: np.concatenate(each).mean() for label, each in errors.items()}
    by_pair = {label: np.mean([e.mean() for e in each]) for label, each in errors.items()}
    print(f"{sum(map(len, errors['naive'])):,} early looks of {len(errors['naive'])} treatments.")
    show({"every look alike": by_look, "every treatment alike": by_pair})
    return by_look


def upworthy(path: Path) -> dict[str, float]:
    """Each arm against the first, in a random quarter of its impressions and in the rest."""
    tests = (
        pl.read_csv(path, schema_overrides={"test": pl.String})
        .filter(~pl.col("week").is_between(*FAULTY_WEEKS))
        .sort("test", "arm")
        .group_by("test", maintain_order=True)
        .agg("impressions", "clicks")
        .with_columns(arms=pl.col("clicks").list.len(), fold=pl.int_range(pl.len()) % 10)
    )
    past = [PastExperiment.from_counts(*row[:3]) for row in tests.iter_rows()]
    learned = held_out_priors(past, dict(tests.select("test", "fold").iter_rows()))
    rng = np.random.default_rng(0)
    of_lift, of_diff = defaultdict(list), defaultdict(list)
    for (fold, _), alike in tests.group_by("fold", "arms", maintain_order=True):
        units, clicks = (np.array(alike[name].to_list()) for name in ("impressions", "clicks"))
        drawn = rng.hypergeometric(clicks, units - clicks, units // 4)
        quarter = Totals.from_counts(units // 4, drawn)
        rest = estimate(Totals.from_counts(units - units // 4, clicks - drawn), None)
        priors = {"naive": None, "default": DEFAULT_PRIOR, "learned": learned[fold]}
        priors |= {f"normal {sd}": normal(sd) for sd in NORMALS}
        defined = np.isfinite(rest.lift + estimate(quarter, None).lift)
        for label, prior in priors.items():
            found = estimate(quarter, prior)
            of_lift[label].extend((found.lift - rest.lift)[defined] ** 2)
            of_diff[label].extend((found.diff - rest.diff).ravel() ** 2)
    print(f"{len(of_diff['naive']):,} differences, of which {len(of_lift['naive']):,} have lifts.")
    lift, diff = (with_best_normal(errors) for errors in (of_lift, of_diff))
    show({"lift": lift, "difference": diff})
    return lift


def with_best_normal(errors: dict[str, list[float]]) -> dict[str, float]:
    """The best normal is picked with hindsight, on the errors that it is scored by."""
    means = {label: float(np.mean(each)) for label, each in errors.items()}
    return means | {"best normal": min(means[f"normal {sd}"] for sd in NORMALS)}


def show(columns: dict[str, dict[str, float]]) -> None:
    header = ["mean squared error", *(text for name in columns for text in (name, "learned ÷ it"))]
    rows = [
        [label]
        + [
            text
            for errors in columns.values()
            for text in (f"{errors[label]:.3g}", f"{errors['learned'] / errors[label]:.2f}")
        ]
        for label in next(iter(columns.values()))
    ]
    print(f"\n{table(header, rows)}\n")


def judge(errors: dict[str, float], rival: str, most: float) -> None:
    ratio = errors["learned"] / errors[rival]
    print(f"learned ÷ {rival}: {ratio:.3f}, target {most}: {'met' if ratio <= most else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="holds asos.csv and upworthy.csv")
    folder = parser.parse_args().folder
    print("ASOS")
    errors = asos(folder / "asos.csv")
    judge(errors, "normal 0.3", 0.5)
    judge(errors, "naive", 0.2)
    print("\nUpworthy")
    judge(upworthy(folder / "upworthy.csv"), "best normal", 1.1)


if __name__ == "__main__":
    main()
