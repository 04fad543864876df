"""The store's tables of events, as counting takes them."""

from collections.abc import Mapping

from liftwatch.storage.counting.events import Rows
from liftwatch.storage.database import Connection, run
from liftwatch.storage.events.columns import events_table


def stored_rows(con: Connection, batches: Mapping[str, int]) -> dict[str, Rows]:
    having = run(
        con,
        """
        with read as (
            select source, id, columns, count(*) over (partition by source) as files
            from store.files where status not in ('refused', 'skipped')
        )
        select source, name, if(count(*) < max(files), list(id), null)
        from (select *, unnest(columns) as name from read) group by all
        """,
    )
    sources = {}
    for source, batch in batches.items():
        stored = con.sql(f"from {events_table(source)}").columns
        columns = {
            name: ids for of, name, ids in having if of == source and f"text:{name}" in stored
        }
        sources[source] = Rows(events_table(source), batch, columns)
    return sources
