"""Units with many rows that are alike, and their totals worked out in numpy, with no store."""

import numpy as np

from liftwatch.analysis.histogram import BIN_RATIO, Histogram
from liftwatch.analysis.metrics import table_of
from liftwatch.analysis.totals import Moments

METRICS = {
    "ratio": table_of("ratio")(type="ratio", numerator="large", denominator="rows"),
    "mean per row": table_of("mean")(type="mean", value="x", per="row"),
    "p50": table_of("quantile")(type="quantile", value="x", q=0.5),
    "p95": table_of("quantile")(type="quantile", value="x", q=0.95),
}
"""The ratio is the share of the rows that are over `LARGE`."""
LARGE = 40


def draw(rng, units):
    """Each row's unit and value. The busiest 1% of the units have a tenth of the rows."""
    unit = np.repeat(np.arange(units), rng.poisson(rng.lognormal(1, 1.1, units)))
    return unit, 25 * np.exp(rng.normal(0, 0.5, units)[unit] + rng.normal(0, 0.5, len(unit)))


def exact(name, x):
    metric = METRICS[name]
    if metric.type == "quantile":
        return np.quantile(x, metric.q, method="inverted_cdf")
    return (x > LARGE).mean() if name == "ratio" else x.mean()


def totals(name, unit, x, arm, looks=1):
    """Of two arms. Units enrol in their order, each with all its rows."""
    metric, look = METRICS[name], np.arange(len(arm)) * looks // len(arm)
    rows = np.bincount(unit, minlength=len(arm)).astype(float)

    def sums(values):
        return np.bincount(2 * look + arm, values, 2 * looks).reshape(looks, 2).cumsum(0)

    def of(per_row):
        above = np.bincount(unit, per_row, len(arm))
        return np.stack(list(map(sums, (above != 0, above, abs(above), above**2, above * rows))))

    histogram = None
    if metric.type == "quantile":
        found, histogram = np.empty((5, looks, 2)), histogram_of(look[unit], arm[unit], x)
        for start in 2 ** np.arange(looks.bit_length()) - 1:
            known = [x[(look[unit] <= start) & (arm[unit] == each)] for each in (0, 1)]
            level = np.array([exact(name, each) for each in known])
            found[:, start:] = of(x <= level[arm[unit]])[:, start:]
    else:
        found = of(x > LARGE if name == "ratio" else x)
    converters, above, absolute, squares, products = found
    n, below = sums(np.ones(len(arm))), sums(rows)
    centred = {
        (0, 0): squares - above**2 / n,
        (0, 1): products - above * below / n,
        (1, 1): sums(rows**2) - below**2 / n,
    }
    parts = [converters, sums(rows > 0)], [above, below], [absolute, below]
    return metric.summarise(Moments(n, *parts, centred, histogram)).totals


def histogram_of(look, arm, x):
    size = np.floor(np.log(np.where(x == 0, 1, abs(x))) / np.log(BIN_RATIO)) + 10_000
    bin, order = (np.sign(x) * size).astype(int), np.lexsort((x, arm, look))
    keys = np.stack([look, arm, bin])[:, order]
    first = np.flatnonzero(np.r_[True, np.diff(keys).any(0)])
    last = np.r_[first[1:], len(x)] - 1
    return Histogram(*keys[:, first], last - first + 1, x[order][first], x[order][last])
