"""The rules of units and looks, restated slowly: every look is counted afresh, in exact fractions.

Exposures are (unit, arm, time) and orders (unit, time, amount); an order's time may be a date.
"""

import math
from collections import defaultdict, namedtuple
from datetime import date, datetime, timedelta
from fractions import Fraction
from hashlib import md5

import numpy as np

from liftwatch.analysis.decision import strays

Arm = namedtuple("Arm", "n total mean m2 cap")
DAY = timedelta(days=1)


def fixed_hash(text):
    return int.from_bytes(md5(text.encode()).digest(), "little")


def enrol(exposures, arms, start, end):
    """(time, unit, arm, time of the second arm) in the order of enrolment."""
    firsts = {}
    for unit, arm, time in exposures:
        if arm in arms and (start or time) <= time <= (end or time):
            seen = firsts.setdefault(unit, {})
            seen[arm] = min(seen.get(arm, time), time)
    units = []
    for unit, seen in firsts.items():
        order = sorted(seen, key=lambda arm: (seen[arm], -fixed_hash(f"{unit} {arms.index(arm)}")))
        units.append((seen[order[0]], unit, order[0], seen[order[1]] if order[1:] else None))
    return sorted(units, key=lambda unit: (unit[0], fixed_hash(unit[1])))


def as_time(moment):
    return moment if isinstance(moment, datetime) else datetime.combine(moment, datetime.min.time())


def between(first, moment, last):
    if type(moment) is date:
        return first.date() <= moment <= last.date()
    precision = 10**6 if not moment.microsecond else 1000 if not moment.microsecond % 1000 else 1
    return first < moment + timedelta(microseconds=precision) and moment <= last


def hour_of(time):
    return (time - datetime(1970, 1, 1)) // timedelta(hours=1)


def last_in_step(times):
    """The last time that is no stray. Which hours hold strays has tests of its own."""
    hours = list(map(hour_of, times))
    last = strays.last_hour(*np.unique(hours, return_counts=True))
    return max(time for time, hour in zip(times, hours, strict=True) if hour == last)


def recount(exposures, orders, arms, every, metrics, start=None, end=None):
    """{(metric, look, arm): Arm} and {look: (as_of, units, several)}.

    A metric is a dict like its table, with a `window` of two timedeltas and a `where` that is a
    function of the amount.
    """
    units = enrol(exposures, arms, start, end)
    reached = last_in_step([as_time(row[1]) for row in orders])
    enrolled = last_in_step([unit[0] for unit in units])
    latest = max(reached, enrolled, last_in_step([row[2] for row in exposures]))
    if orders and type(orders[0][1]) is date:
        reached = datetime.combine(reached, datetime.max.time())
    cuts = [(units[k - 1][0], k) for k in range(every, len(units) + 1, every)]
    hours = np.unique([hour_of(unit[0]) for unit in units], return_counts=True)
    since = min(unit[0] for unit in units if hour_of(unit[0]) >= strays.first_hour(*hours))
    totals, looks, orders_of, stretches = {}, {}, defaultdict(list), {}
    for unit, time, amount in orders:
        orders_of[unit].append((time, Fraction(amount)))

    def outcomes(name, unit, until):
        """As (known from, amount)."""
        metric, (time, id, *_) = metrics[name], unit
        first, last = time, min(until, end or until)
        if "window" in metric:
            first, last = time + metric["window"][0], min(until, time + metric["window"][1])
        if "after" in metric:
            steps = [known for known, _ in outcomes(metric["after"], unit, until)]
            first = max(first, min(steps, default=datetime.max))
        step = first if "after" in metric else datetime.min
        return [
            (max(as_time(paid), step), amount)
            for paid, amount in orders_of[id]
            if between(first, paid, last) and metric.get("where", lambda _: True)(amount)
        ]

    def value(name, unit, until):
        metric, amounts = metrics[name], [amount for _, amount in outcomes(name, unit, until)]
        if metric["type"] == "conversion":
            return Fraction(bool(amounts))
        taken = value(metric["minus"], unit, until) if "minus" in metric else 0
        return Fraction(sum(amounts) if "value" in metric else len(amounts)) - taken

    for look, (as_of, k) in enumerate([*cuts, (latest, len(units))], start=1):
        until = as_of if look <= len(cuts) else datetime.max
        looks[look] = (as_of, k, sum(unit[3] <= until for unit in units[:k] if unit[3]))
        for name, metric in metrics.items():
            parts = [metric[key] for key in ("numerator", "denominator") if key in metric] or [name]
            read = [*parts, *(metrics[p]["minus"] for p in parts if "minus" in metrics[p])]
            wait = max(
                (metrics[p]["window"][1] for p in read if "window" in metrics[p]), default=None
            )
            counted = [
                u for u in units[:k] if not wait or u[0] + wait <= min(as_of, latest, reached)
            ]
            values = [[value(part, unit, until) for unit in counted] for part in parts]
            then, age = stretches.get(name), min(as_of, latest) - since
            if not then or len(counted) >= max(2 * then[0], 1) or age >= 3 * max(then[1], DAY):
                caps = [
                    cap_of(metrics[p].get("cap"), own) for p, own in zip(parts, values, strict=True)
                ]
                stretches[name] = len(counted), age, caps
            caps = stretches[name][2]
            values = [
                [min(x, cap or x) for x in own] for own, cap in zip(values, caps, strict=True)
            ]
            for arm in arms:
                own = [index for index, unit in enumerate(counted) if unit[2] == arm]
                rows = [[x for _, x in outcomes(name, counted[index], until)] for index in own]
                found = summarise(metric, [[each[index] for index in own] for each in values], rows)
                totals[name, look, arm] = Arm(len(own), *found, cap=caps[0] and float(caps[0]))
    return totals, looks


def cap_of(setting, values):
    if not isinstance(setting, str):
        return setting
    cap = at_share([value for value in values if value], Fraction(setting[1:]) / 100)
    return cap if cap and cap > 0 else None


def at_share(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else None


def summarise(metric, values, rows):
    """The total, the mean, and the squares of the units' distances from it."""
    above, n = values[0], len(rows)
    if metric["type"] == "quantile":
        every = [amount for own in rows for amount in own]
        return len(every), at_share(every, Fraction(str(metric["q"]))), None
    below = list(map(len, rows)) if metric.get("per") == "row" else [*values, [1] * n][1]
    if not sum(below):
        return float(sum(above)), None, 0
    mean = Fraction(sum(above)) / sum(below)
    squares = sum((y - mean * x) ** 2 for y, x in zip(above, below, strict=True))
    return float(sum(above)), float(mean), float(squares * n**2 / Fraction(sum(below)) ** 2)
