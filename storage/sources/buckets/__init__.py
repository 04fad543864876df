"""Objects in buckets, which `Files` reads by the same rules as files on disk.

`client` makes the requests, `objects` finds what a `path` names, and `fetching` copies it to disk.
`refusals` remembers what is not worth fetching again.
"""
