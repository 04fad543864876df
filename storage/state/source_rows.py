"""The store's tables of events, as counting takes them."""

from liftwatch.storage.counting.reading.rows import Rows
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.events.columns import events_table
from liftwatch.storage.state.experiments import Target

_FILES_WITH_EACH_COLUMN = """
    with read as (
        select source, id, columns, count(*) over (partition by source) as files
        from store.files where status not in ('refused', 'skipped')
    )
    select source, name, if(count(*) < max(files), list(id order by id), null)
    from (select *, unnest(columns) as name from read) group by all
"""


def stored_rows(space: Workspace, target: Target) -> dict[str, Rows]:
    sources, having = {}, space.answer(_FILES_WITH_EACH_COLUMN)
    for name, batch in target.batches.items():
        stored = {column for column, *_ in space.answer(f"describe {events_table(name)}")}
        columns = {key: ids for of, key, ids in having if of == name and f"text:{key}" in stored}
        table = f"(select *, rowid as row from {events_table(name)})"
        sources[name] = Rows(name, target.definition.sources[name], table, batch, columns)
    return sources
