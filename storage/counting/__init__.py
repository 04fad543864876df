"""From stored events to totals per look and arm.

`count.py` reads from top to bottom. The stages hand each other temporary tables, named in each
module's docstring. A *place* is a position in the order of enrolment: microseconds since 1970,
or, where exposures have no time, the file and line.
"""
