"""One look from counts: every estimate, beside the classical tests."""

import math
from collections.abc import Mapping
from typing import Any

from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.classical import classical_tests
from liftwatch.analysis.estimates.posterior import chance_within, estimate_all
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.totals import Totals

Row = dict[str, Any]


class Comparison:
    def __init__(self, counts: Mapping[str, tuple[float, float]], model: Model, margin: float):
        """`counts` holds each arm's converters and units, the control first."""
        converters, units = zip(*counts.values(), strict=True)
        self.counts, self.model, self.margin = counts, model, margin
        self.totals = Totals.from_counts([units], [converters])
        self.estimates = estimate_all(self.totals, model)

    def rows(self) -> list[Row]:
        """One for each treatment, with the columns of `liftwatch.estimate` and then the tests."""
        columns = self.estimates.trajectory_columns()
        columns |= {name: values[:, 1:] for name, values in self.estimates.arm_columns().items()}
        for name in ("shrunk", "conjugate"):
            within = chance_within(self.totals, self.model, self.margin, shrunk=name == "shrunk")
            columns[f"{name}_prob_within"] = within
        for name, test in classical_tests(self.totals, self.model.better).items():
            columns |= {f"{name}_p": test.one_sided, f"{name}_p_two_sided": test.two_sided}
        return [
            {"arm": i + 1, "name": arm, "margin": self.margin}
            | {
                name: float(v[0, i]) if math.isfinite(v[0, i]) else None
                for name, v in columns.items()
            }
            for i, arm in enumerate(list(self.counts)[1:])
        ]

    @property
    def best_treatment(self) -> int:
        """Which of the `rows` is cheapest to choose; of equals, the first."""
        return int(self.estimates.shrunk.regret[0, 1:].round(12).argmin())

    @property
    def fits_an_equal_split(self) -> bool:
        arms = len(self.counts)
        return bool(sample_ratio_p(self.totals.n, [1 / arms] * arms)[0] >= MISMATCH_P)
