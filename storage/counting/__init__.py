"""From stored events to sums per look, arm and stratum.

    reading/              rows          → events, as arrays that all experiments share
    by_unit/units.py      events        → units
    by_unit/links.py      links, units  → the unit that each alias belongs to
    by_unit/outcomes.py   events, units → outcomes, each with the reason why it counts or not
    by_unit/steps.py      outcomes      → what each adds to a unit's values, and from when
    tally.py              all of those  → counts for the clock, the doubts and `health`
    looks.py              units         → looks
    sums/                 steps, looks  → sums, cross-products and histograms

DuckDB finds and reads the rows, and numpy does the rest. `count.py` chains the steps, and reads
from top to bottom.

A *place* is a position in the order of enrolment: microseconds since 1970 or, where exposures have
no time, the file and line. A *cell* is stratum × arms + arm, and a stratum is a phase of a ramp.
"""
