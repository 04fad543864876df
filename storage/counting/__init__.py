"""From stored events to sums per look, arm and stratum, for all of an experiment's metrics at once.

    events.py           rows           → events, with their repeats marked
    units.py            events         → units
    outcomes.py         events, units  → outcomes → unit values
    looks.py            units          → looks
    sums/levels.py      values, looks  → percentile caps
    sums/exact.py       values, looks  → sums and cross-products → moments
    sums/covariates.py  history, looks → their sums, for variance reduction
    sums/parts.py       values, units  → sums by segment and by day

Each step takes relations and returns one. `count.py` chains them, and reads from top to bottom.
A *place* is a position in the order of enrolment: microseconds since 1970 or, where exposures have
no time, the file and line.
"""
