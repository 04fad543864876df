"""Tables whose records say which of their files count. Delta is read, and the others are refused.

`kinds` tells a table from a folder. `delta` keeps a source in step with a table, whose state comes
from `delta_log` and whose rows from `delta_rows`.
"""
