"""What `liftwatch compare` prints for people."""

from collections.abc import Iterator, Sequence

from liftwatch.analysis import wording
from liftwatch.analysis.comparison import Comparison, Row
from liftwatch.terminal import plain, table

_TESTS = {"z": "z", "t": "t", "chi2": "χ²", "g": "G", "fisher": "Fisher"}


def as_text(comparison: Comparison) -> str:
    rows, within = comparison.rows(), f"P(≤{wording.threshold(comparison.margin)} worse)"
    estimates = ["arm", "estimate", "lift", "95% interval", "P(better)", within, "risk"]
    parts = (
        _headline(next(iter(comparison.counts)), rows[comparison.best_treatment]),
        table(
            ["arm", "converters", "units", "rate", "P(best)", "loss if chosen"], _arms(comparison)
        ),
        table(estimates, _estimates(rows)),
        table(["arm", "p-value", *_TESTS.values()], _tests(rows)),
        "Decide on the shrunk estimate: it allows for most true effects being small.\n"
        "Loss and risk are expected losses, as a share of the control's rate.\n"
        "P-values hold for one look at a size fixed in advance"
        + (", and for one treatment." if len(rows) > 1 else ".")
        + ("\nA lower rate counts as better." if comparison.model.better == "lower" else ""),
    )
    return "\n\n".join(parts)


def split_warning(comparison: Comparison) -> str:
    [units] = comparison.totals.n
    shares = wording.listed([wording.percent(share) for share in units / units.sum()])
    return (
        f"the arms have {shares} of the units, which chance does not explain. If you planned "
        "an equal split, assignment or logging is at fault and these numbers cannot be trusted."
    )


def _headline(control: str, row: Row) -> str:
    lift = wording.with_interval(row["shrunk_lift"], row["shrunk_low"], row["shrunk_high"])
    raw, chance = row["naive_lift"], wording.chance(row["shrunk_prob"])
    beside = "" if raw is None else f", where the raw counts say {wording.lift(raw)}"
    beats = plain(f"{row['name']} has a chance of {chance} to beat {control}.")
    return f"{beats}\nIts lift is {lift}{beside}."


def _arms(comparison: Comparison) -> Iterator[list[str]]:
    shrunk = comparison.estimates.shrunk
    for i, (arm, (converters, units)) in enumerate(comparison.counts.items()):
        seen = wording.count(converters), wording.count(units), wording.percent(converters / units)
        yield [
            arm,
            *seen,
            wording.chance(shrunk.prob_best[0, i]),
            wording.risk(shrunk.regret[0, i]),
        ]


def _estimates(rows: Sequence[Row]) -> Iterator[list[str]]:
    bayesian = {"prob": wording.chance, "prob_within": wording.chance, "risk": wording.risk}
    for row in rows:
        for name in ("shrunk", "conjugate", "naive"):
            yield [
                row["name"] if name == "shrunk" else "",
                name,
                wording.lift(row[f"{name}_lift"]),
                wording.interval(row[f"{name}_low"], row[f"{name}_high"]),
                *(
                    "" if name == "naive" else say(row[f"{name}_{k}"])
                    for k, say in bayesian.items()
                ),
            ]


def _tests(rows: Sequence[Row]) -> Iterator[list[str]]:
    for row in rows:
        yield [row["name"], "one-sided", *(wording.p_value(row[f"{t}_p"]) for t in _TESTS)]
        yield ["", "two-sided", *(wording.p_value(row[f"{t}_p_two_sided"]) for t in _TESTS)]
