"""Leaves no byte of what has been removed. After a kill, the next run comes back to it."""

from pathlib import Path

from liftwatch.storage.database import Connection, rows, run, scalar, transaction
from liftwatch.storage.events import table
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state import experiments
from liftwatch.storage.store import rewrite_store


def purge_pending(con: Connection, folder: Path) -> None:
    if not scalar(con, "select pending from erasures"):
        return
    with transaction(con):
        for (source,) in run(con, "select distinct source from parts where removed >= 0"):
            table.purge(con, source, least=0)
        _discard_what_quotes(con)
    rewrite_store(con, folder)
    run(con, "update erasures set pending = false")


def _discard_what_quotes(con: Connection) -> None:
    """Results made from rows that are gone. The next run makes them anew, unless concluded."""
    known, outdated = experiments.entries(con), []
    for summary in rows(con, "from summaries"):
        definition = Definition.from_text(name := summary["experiment"], summary["definition"])
        if not experiments.targets(con, [definition])[0].can_continue_from(summary):
            outdated.append(name)
    run(con, "delete from carried where experiment in ?::varchar[]", [outdated])
    running = [n for n in outdated if not known[experiments.original_of(n)]["concluded_at"]]
    experiments.discard_results(con, running)
