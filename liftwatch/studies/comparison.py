"""One look from counts: every estimate and test, as rows or as text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.classical import PValues, classical_tests
from liftwatch.analysis.estimates.posterior import Estimates, chance_within, estimate_all
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.totals import Floats, Totals
from liftwatch.terminal import plain, table

_TEST_NAMES = {"z": "z", "t": "t", "chi2": "χ²", "g": "G", "fisher": "Fisher"}


@dataclass(frozen=True)
class Comparison:
    arms: list[str]
    totals: Totals
    model: Model
    margin: float
    estimates: Estimates
    within_margin: Mapping[str, Floats]
    tests: Mapping[str, PValues]

    @classmethod
    def of(cls, counts: Mapping[str, tuple[float, float]], model: Model, margin: float) -> Self:
        """`counts` holds each arm's converters and units, the control first."""
        converters, units = zip(*counts.values(), strict=True)
        totals = Totals.from_counts([units], [converters])
        within = {
            "shrunk": chance_within(totals, model, margin),
            "conjugate": chance_within(totals, model, margin, shrunk=False),
        }
        estimates, tests = estimate_all(totals, model), classical_tests(totals, model.better)
        return cls(list(counts), totals, model, margin, estimates, within, tests)

    def rows(self) -> list[dict[str, Any]]:
        """One for each treatment, with the columns of `liftwatch.estimate` and then the tests."""
        columns = self.estimates.trajectory_columns()
        columns |= {name: values[:, 1:] for name, values in self.estimates.arm_columns().items()}
        columns |= {f"{name}_prob_within": each for name, each in self.within_margin.items()}
        for name, test in self.tests.items():
            columns |= {f"{name}_p": test.one_sided, f"{name}_p_two_sided": test.two_sided}
        return [
            {"arm": i + 1, "name": arm, "margin": self.margin}
            | {name: _or_none(float(values[0, i])) for name, values in columns.items()}
            for i, arm in enumerate(self.arms[1:])
        ]

    def text(self) -> str:
        tables = self._arm_table(), self._estimate_table(), self._test_table()
        return "\n\n".join((self._headline(), *tables, self._notes()))

    def split_warning(self) -> str | None:
        n = self.totals.n
        if sample_ratio_p(n, [1 / n.size] * n.size)[0] >= MISMATCH_P:
            return None
        shares = wording.listed([wording.percent(share) for share in n[0] / n.sum()])
        return (
            f"the arms have {shares} of the units, which chance does not explain. If you planned "
            "an equal split, assignment or logging is at fault and these numbers cannot be trusted."
        )

    def _headline(self) -> str:
        """Speaks of the treatment that is cheapest to choose."""
        shrunk = self.estimates.shrunk
        best = int(shrunk.regret[0, 1:].round(12).argmin())
        control, arm = plain(self.arms[0]), plain(self.arms[best + 1])
        lift = wording.with_interval(*(v[0, best] for v in (shrunk.lift, shrunk.low, shrunk.high)))
        raw = self.estimates.naive.lift[0, best]
        beside = f", where the raw counts say {wording.lift(raw)}" if math.isfinite(raw) else ""
        return (
            f"{arm} has a chance of {wording.chance(shrunk.prob[0, best])} to beat {control}.\n"
            f"Its lift is {lift}{beside}."
        )

    def _arm_table(self) -> str:
        shrunk = self.estimates.shrunk
        columns = self.totals.converters, self.totals.n, shrunk.prob_best, shrunk.regret
        return table(
            ["arm", "converters", "units", "rate", "P(best)", "loss if chosen"],
            (
                [
                    arm,
                    wording.count(x),
                    wording.count(n),
                    wording.percent(x / n),
                    wording.chance(prob_best),
                    wording.risk(regret),
                ]
                for arm, (x, n, prob_best, regret) in zip(
                    self.arms, np.vstack(columns).T, strict=True
                )
            ),
        )

    def _estimate_table(self) -> str:
        rows = []
        for i, arm in enumerate(self.arms[1:]):
            for method in ("shrunk", "conjugate", "naive"):
                estimate = getattr(self.estimates, method)
                row = [
                    arm if method == "shrunk" else "",
                    method,
                    wording.lift(estimate.lift[0, i]),
                    wording.interval(estimate.low[0, i], estimate.high[0, i]),
                ]
                if method == "naive":
                    row += ["", "", ""]
                else:
                    row += [
                        wording.chance(estimate.prob[0, i]),
                        wording.chance(self.within_margin[method][0, i]),
                        wording.risk(estimate.risk[0, i]),
                    ]
                rows.append(row)
        within = f"P(≤{wording.threshold(self.margin)} worse)"
        header = ["arm", "estimate", "lift", "95% interval", "P(better)", within, "risk"]
        return table(header, rows)

    def _test_table(self) -> str:
        rows = []
        for i, arm in enumerate(self.arms[1:]):
            one, two = zip(*((p.one_sided, p.two_sided) for p in self.tests.values()), strict=True)
            rows.append([arm, "one-sided", *(wording.p_value(p[0, i]) for p in one)])
            rows.append(["", "two-sided", *(wording.p_value(p[0, i]) for p in two)])
        return table(["arm", "p-value", *(_TEST_NAMES[name] for name in self.tests)], rows)

    def _notes(self) -> str:
        notes = [
            "Decide on the shrunk estimate: it allows for most true effects being small.",
            "Loss and risk are expected losses, as a share of the control's rate.",
            "P-values hold for one look at a size fixed in advance"
            + (", and for one treatment." if len(self.arms) > 2 else "."),
        ]
        if self.model.better == "lower":
            notes.append("A lower rate counts as better.")
        return "\n".join(notes)


def _or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
