"""The rules of units and looks, restated slowly: every look is counted afresh, in exact fractions.

Exposures are (unit, arm, time) and orders (unit, time, amount); an order's time may be a date.
"""

from collections import defaultdict
from datetime import date, datetime
from fractions import Fraction
from hashlib import md5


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
        order = sorted(
            seen, key=lambda arm: (seen[arm], md5(f"{unit} {arms.index(arm)}".encode()).hexdigest())
        )
        units.append((seen[order[0]], unit, order[0], seen[order[1]] if order[1:] else None))
    return sorted(units, key=lambda unit: (unit[0], fixed_hash(unit[1])))


def as_time(moment):
    return moment if isinstance(moment, datetime) else datetime.combine(moment, datetime.min.time())


def between(first, moment, last):
    if type(moment) is date:
        return first.date() <= moment <= last.date()
    return first <= moment <= last


def recount(exposures, orders, arms, every, metrics, start=None, end=None):
    """{(metric, look, arm): (n, converters, total, m2)} and {look: (as_of, units, several)}."""
    units = enrol(exposures, arms, start, end)
    latest = max([row[2] for row in exposures] + [as_time(row[1]) for row in orders], default=None)
    cuts = [(units[k - 1][0], k) for k in range(every, len(units) + 1, every)]
    totals, looks, orders_of = {}, {}, defaultdict(list)
    for unit, time, amount in orders:
        orders_of[unit].append((time, Fraction(amount)))
    for look, (as_of, k) in enumerate([*cuts, (latest, len(units))], start=1):
        staying = [unit for unit in units[:k] if unit[3] is None or unit[3] > as_of]
        looks[look] = (as_of, k, k - len(staying))
        for name, metric in metrics.items():
            window, values = metric.get("window"), {arm: [] for arm in arms}
            for time, unit, arm, _ in staying:
                if window and time + window > as_of:
                    continue
                last = time + window if window else min(as_of, end or as_of)
                own = [amount for paid, amount in orders_of[unit] if between(time, paid, last)]
                value = bool(own) if metric["type"] == "conversion" else sum(own)
                values[arm].append(Fraction(min(value, metric.get("cap", value))))
            for arm, xs in values.items():
                m2 = sum(x * x for x in xs) - sum(xs) ** 2 / len(xs) if xs else 0
                totals[name, look, arm] = (len(xs), sum(map(bool, xs)), float(sum(xs)), float(m2))
    return totals, looks
