"""From the store to arrays, for all the experiments of a source at once.

`rows` is the SQL for a source's events, `subsets` narrows that to some units, and `columns` says
what an experiment needs of each. `events` fetches it, and `identity` numbers the ids. `reader` has
the three readings that a count can ask for.
"""
