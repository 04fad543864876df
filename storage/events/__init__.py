"""From a source's batches to its table of events. `ingest` is the way in.

`load` takes batches in: `rules` is the SQL that reads a row, `set_aside` accounts for the rows that
do not count, and `returning` and `re_exports` find those that come again. `rereading` applies
changed settings to stored rows. What counts follows from the source's own settings alone: metrics
only say which columns `numbers` keeps as numbers.
"""
