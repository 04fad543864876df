"""From stored events to sums per look, arm and stratum, for all of an experiment's metrics at once.

    events.py    rows           → events, with their repeats marked
    units.py     events         → units
    outcomes.py  events, units  → outcomes → unit values
    looks.py     units          → looks
    levels.py    values, looks  → percentile caps
    sums.py      values, looks  → sums and cross-products → moments
    covariates.py               → their sums, for variance reduction
    parts.py                    → sums by segment and by day

Each step takes relations and returns one. `count.py` chains them, and reads from top to bottom.
A *place* is a position in the order of enrolment: microseconds since 1970 or, where exposures have
no time, the file and line.
"""
