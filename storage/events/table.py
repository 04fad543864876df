"""A source's table of events: its columns, and the batches in which its rows come and go.

Beside the columns that `columns.py` lists, a row has its `part`, whether it is `erased`, and its
`time_form` where that stands in for the time's text.
A part's rows lie together, in the order of the file.
"""

from collections.abc import Collection, Iterable, Sequence

from liftwatch.storage.database import Connection, run, scalar
from liftwatch.storage.events.columns import NUMBER, events_table, number_column, text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import times
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import File, Part, among

# Left to choose, DuckDB tries every method on every column, which doubles the time of a load.
# Hashes and ids hardly compress at all, and a column that is constant takes no room even raw.
_RAW, _RUNS, _PACKED = (f"using compression {way}" for way in ("uncompressed", "rle", "bitpacking"))


def create(
    con: Connection, rules: Rules, table: str, texts: Iterable[str], numbers: Iterable[str]
) -> None:
    ids = {rules.required.get("unit"), rules.required.get("id")}
    own = [f"{text_column(name)} varchar {_RAW if name in ids else ''}" for name in texts]
    own += [f"{number_column(name)} {NUMBER}" for name in numbers]
    run(
        con,
        f"""
        create table {table} (
            file integer {_RUNS}, line bigint {_RAW if rules.source.time else _PACKED},
            added integer {_RUNS}, removed integer {_RAW}, key ubigint {_RAW},
            time timestamp {_PACKED}, day_end timestamp {_RAW}, fine boolean {_RAW},
            part integer {_RUNS}, time_form utinyint {_RAW}, erased boolean {_RAW},
            {", ".join(own)}
        )
        """,
    )


def stored_columns(con: Connection, rules: Rules, kind: str = "text") -> list[str]:
    names = [name for name, *_ in run(con, f"describe {rules.table}")]
    return [name.removeprefix(f"{kind}:") for name in names if name.startswith(f"{kind}:")]


def add_text_columns(con: Connection, rules: Rules, names: Iterable[str]) -> list[str]:
    """Gives all the text columns that the table then has."""
    stored = stored_columns(con, rules)
    for name in dict.fromkeys(names):
        if name not in stored:
            run(con, f"alter table {rules.table} add column {text_column(name)} varchar")
            stored.append(name)
    return stored


def next_batch(con: Connection, source: str) -> int:
    return int(scalar(con, "select batch + 1 from sources where source = ?", [source]))


def close_batch(con: Connection, source: str, *, start_over: bool = False) -> None:
    """With `start_over`, readers cannot tell any earlier batch."""
    run(
        con,
        "update sources set batch = batch + 1, oldest = if(?, batch + 1, oldest) where source = ?",
        [start_over, source],
    )


def survey(con: Connection, rules: Rules, parts: Sequence[Part]) -> dict[int, int]:
    """Fills in each part's `clues` to the order of day and month. Gives the number of its rows."""
    by_id = {part.id: part for part in parts}
    stored = dict.fromkeys(by_id, 0)
    for part in parts:
        part.clues = {}
    text = text_column(rules.source.time) if rules.source.time else "null::varchar"
    query = f"""
        select part, if({text} is null, null, {times.clue(text, rules.source)}), min({text}),
            count(*)
        from {rules.table} where {among("part", by_id)} group by 1, 2
    """
    for id, clue, value, count in run(con, query):
        stored[id] += count
        if clue:
            by_id[id].clues[clue] = value[:80]
    return stored


def take_back(con: Connection, source: str, parts: Collection[int]) -> None:
    """As of the next batch."""
    if parts:
        batch, within = next_batch(con, source), among("part", parts)
        run(con, f"update {events_table(source)} set removed = {batch} where {within}")
        run(con, f"update parts set removed = {batch}, clues = map {{}} where {among('id', parts)}")
        for table in ("set_aside", "anchors", "marks"):
            run(con, f"delete from {table} where {within}")


def retire(con: Connection, file: File, status: str) -> None:
    """Within the caller's transaction. A withdrawn file keeps its stamp, and so stays out."""
    if parts := [part.id for part in records.live_parts(con, [file.id])]:
        take_back(con, file.source, parts)
        close_batch(con, file.source)
        # The file's values may have settled the decimal mark of others.
        run(con, "update sources set numbers = null where source = ?", [file.source])
    stamp = file.stamp if status == "withdrawn" else None
    records.save_files(con, file.source, [file._replace(status=status, stamp=stamp)])
    records.doubt_duplicates(con, file.source)


def note_erasure(con: Connection) -> None:
    """The store's file still holds the bytes, until `removal/purging.py` has been through it."""
    run(con, "update erasures set erasures = erasures + 1, pending = true")


def purge(con: Connection, source: str, least: float = 0.1) -> None:
    """Deletes the rows that were taken back, once they are over the share `least` of the table."""
    [(gone, rows, last)] = run(
        con,
        "select sum(rows) filter (removed >= 0), sum(rows), max(removed) from parts "
        "where source = ?",
        [source],
    )
    if gone and gone > least * rows:
        run(con, f"delete from {events_table(source)} where removed >= 0")
        run(con, "update sources set oldest = greatest(oldest, ?) where source = ?", [last, source])
        # A withdrawn file's digests are kept, so that its copies stay out too.
        removed = "source = ? and removed >= 0"
        run(con, f"update parts set rows = 0 where {removed}", [source])
        withdrawn = "select id from files where status = 'withdrawn'"
        run(con, f"delete from parts where {removed} and file not in ({withdrawn})", [source])


def has_due_rows(con: Connection, rules: Rules) -> bool:
    query = f"select count(*) from set_aside where source = ? and due <= {rules.horizon}"
    return bool(scalar(con, query, [rules.name]))


def release_due_rows(con: Connection, rules: Rules) -> None:
    batch = next_batch(con, rules.name)
    run(
        con,
        f"""update {rules.table} set added = {batch}
        where added is null and removed is null and {rules.counts(stored_columns(con, rules))}""",
    )
    run(con, f"delete from set_aside where source = ? and due <= {rules.horizon}", [rules.name])
    close_batch(con, rules.name)
