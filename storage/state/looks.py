"""One experiment's own file: its looks, and what they were made from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import duckdb

from liftwatch.analysis.decision.open_look import Doubt, Outlook
from liftwatch.analysis.trajectory import Tables
from liftwatch.storage import layout
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.count import Counted, Earlier, count
from liftwatch.storage.counting.relations import from_frame
from liftwatch.storage.counting.sums.exact import Sums
from liftwatch.storage.database import (
    SMALL_BLOCKS,
    Connection,
    attach,
    attach_current,
    connect,
    insert,
    rows,
    run,
    scalar,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state.experiments import Target
from liftwatch.storage.state.findings.reasons import save_reasons
from liftwatch.storage.state.source_rows import stored_rows
from liftwatch.storage.state.stored_looks import StoredLooks, read_looks
from liftwatch.storage.state.summaries import totals_of


@contextmanager
def open_experiment(folder: Path, path: Path, *, salvage: bool = False) -> Iterator[Connection]:
    """The file at `path` for writing, beside the store, which any number of steps may read.

    With `salvage`, a file that will not open gives way to an empty one.
    """
    with connect(folder) as con:
        attach(con, layout.store_file(folder), "store")
        try:
            attach_current(con, path, "experiment", SMALL_BLOCKS)
        except duckdb.Error:
            if not salvage:
                raise
            run(con, "use memory; detach database if exists experiment")
            path.unlink()
            attach_current(con, path, "experiment", SMALL_BLOCKS)
        yield con


def recount(con: Connection, target: Target, *, rebuild: bool) -> Counted | None:
    """Counts what the stored totals lack; None if they lack nothing."""
    earlier = None
    for summary in rows(con, "from experiment.summary"):
        batches = json.loads(summary["batches"])
        is_alike = not rebuild and summary["counted_as"] == target.counted_as
        if is_alike and target.can_continue_from(summary):
            if batches == target.batches:
                return None
            sums = Sums(*(f"experiment.{name}" for name in ("sums", "largest", "levels", "bins")))
            clock = Clock.from_text(summary["clock"])
            earlier = Earlier(batches, "experiment.enrolment", "experiment.tally", sums, clock)
    return count(con, target.definition, stored_rows(con, target.batches), earlier)


def save_totals(con: Connection, definition: Definition, counted: Counted) -> None:
    first = counted.first_look
    _replace_from(con, "enrolment", counted.enrolment, first)
    run(con, f"delete from largest; delete from levels where {first == 1}")
    if sums := counted.sums:
        _replace_from(con, "sums", sums.exact, first)
        _replace_from(con, "bins", sums.bins, first)
        run(con, f"insert into largest by name from {sums.largest}")
        if first == 1:
            run(con, f"insert into levels by name select * exclude (number) from {sums.levels}")
    totals = totals_of(con, definition, counted)
    _replace_from(con, "totals", from_frame(con, "new_totals", totals), first)
    for table, outdated, added in (
        ("tally", first == 1, counted.tally),
        ("day_sums", first == 1, counted.days),
        ("segment_sums", f"look >= {first} or look = 0", counted.segments),
    ):
        adding = f"insert into {table} by name from {added}" if added else ""
        run(con, f"delete from {table} where {outdated}; {adding}")
    save_reasons(con, definition)


def first_look_to_analyse(con: Connection, target: Target, counted: Counted | None) -> int:
    """The restated looks, or all of them under new settings."""
    if run(con, "select fingerprint from summary") != [(target.definition.fingerprint,)]:
        return 1
    return counted.first_look if counted else int(scalar(con, "select max(look) from enrolment"))


def looks_from(con: Connection, definition: Definition, first_look: int) -> StoredLooks:
    return read_looks(
        lambda query: con.sql(query).pl(),
        definition,
        enrolment=f"enrolment where look >= {first_look}",
        totals=f"totals where look >= {first_look}",
    )


def save_analysis(con: Connection, definition: Definition, tables: Tables, first_look: int) -> None:
    for name, frame in vars(tables).items():
        _replace_from(con, name, from_frame(con, "analysed", frame), first_look)
    run(
        con,
        f"""
        update arms set n = counted, total = sum, mean = totals.mean, cap = totals.cap,
            converters = totals.converters
        from totals where (arms.metric, arms.look, arms.arm)
            = (totals.metric, totals.look, ?[totals.arm + 1]) and totals.look >= {first_look}
        """,
        [definition.experiment.arms],
    )


def save_doubts(con: Connection, doubts: Sequence[Doubt], hold: str | None) -> None:
    """`hold` is the reason why the open look's decision is held, if it is."""
    run(con, "delete from doubts")
    insert(con, "doubts", [doubt._asdict() for doubt in doubts])
    if hold:
        open_look = "look = (select max(look) from looks)"
        run(con, f"update looks set verdict = 'hold', reason = ? where {open_look}", [hold])


def stored_clock(con: Connection) -> Clock:
    return Clock.from_text(scalar(con, "select clock from summary"))


def save_summary(con: Connection, target: Target, clock: Clock, outlook: Outlook) -> None:
    definition = target.definition
    design = definition.experiment.design
    summary: Mapping[str, object] = {
        "stamp": target.stamp,
        "counted_as": target.counted_as,
        "fingerprint": definition.fingerprint,
        "definition": definition.text,
        "batches": json.dumps(target.batches),
        "circumstances": json.dumps(target.circumstances),
        "clock": clock.text,
        "control": design.arms[0],
        "arms": list(design.arms),
        "primary_metric": design.primary,
        **asdict(outlook),
    }
    run(con, "delete from summary")
    insert(con, "summary", [summary])


def _replace_from(con: Connection, table: str, relation: str, first_look: int) -> None:
    run(con, f"delete from {table} where look >= {first_look}")
    run(con, f"insert into {table} by name from {relation} order by look")
