"""The rules of units and looks, restated slowly: every look is counted afresh, in exact fractions.

Exposures are (unit, arm, time) and orders (unit, time, amount); an order's time may be a date.
"""

from collections import defaultdict
from datetime import date, datetime, timedelta
from fractions import Fraction
from hashlib import md5

import numpy as np

from liftwatch.analysis import strays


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


def last_in_step(times):
    """The last time that is no stray. Which hours hold strays has tests of its own."""
    hours = [(time - datetime(1970, 1, 1)) // timedelta(hours=1) for time in times]
    last = strays.last_hour(*np.unique(hours, return_counts=True))
    return max(time for time, hour in zip(times, hours, strict=True) if hour == last)


def recount(exposures, orders, arms, every, metrics, start=None, end=None):
    """{(metric, look, arm): (n, converters, total, m2)} and {look: (as_of, units, several)}."""
    units = enrol(exposures, arms, start, end)
    reached = last_in_step([as_time(row[1]) for row in orders])
    latest = max(
        reached,
        *(last_in_step([row[at] for row in rows]) for rows, at in [(exposures, 2), (units, 0)]),
    )
    if orders and type(orders[0][1]) is date:
        reached = datetime.combine(reached, datetime.max.time())
    cuts = [(units[k - 1][0], k) for k in range(every, len(units) + 1, every)]
    totals, looks, orders_of = {}, {}, defaultdict(list)
    for unit, time, amount in orders:
        orders_of[unit].append((time, Fraction(amount)))
    for look, (as_of, k) in enumerate([*cuts, (latest, len(units))], start=1):
        seen_until = as_of if look <= len(cuts) else datetime.max
        looks[look] = (as_of, k, sum(unit[3] <= seen_until for unit in units[:k] if unit[3]))
        for name, metric in metrics.items():
            window, values = metric.get("window"), {arm: [] for arm in arms}
            for time, unit, arm, _ in units[:k]:
                if window and time + window > min(as_of, latest, reached):
                    continue
                last = time + window if window else min(seen_until, end or seen_until)
                own = [amount for paid, amount in orders_of[unit] if between(time, paid, last)]
                value = bool(own) if metric["type"] == "conversion" else sum(own)
                values[arm].append(Fraction(min(value, metric.get("cap", value))))
            for arm, xs in values.items():
                m2 = sum(x * x for x in xs) - sum(xs) ** 2 / len(xs) if xs else 0
                totals[name, look, arm] = (len(xs), sum(map(bool, xs)), float(sum(xs)), float(m2))
    return totals, looks
