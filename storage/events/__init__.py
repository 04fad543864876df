"""From staged files to the sources' tables of events. `storage/events/ingest.py` is the way in.

`changes` tells what each changed file means, and `load` takes them in: `rules` is the SQL that
reads a row, `survey` and `set_aside` account for the rows, and `returning` and `re_exports` find
rows that come again. `rereading` applies changed settings to stored rows. `events` and `records`
keep the tables.
"""
