"""Says in a sentence how an update changed an experiment's looks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from liftwatch.analysis.tables import Columns
from liftwatch.storage.database import Connection, run
from liftwatch.storage.state.looks import at_least


class Look(NamedTuple):
    look: int
    units: int
    verdict: str
    digest: int


def stored_from(con: Connection, first_looks: Mapping[str, int]) -> dict[str, list[Look]]:
    """In order, so the open one is last."""
    found: dict[str, list[Look]] = {name: [] for name in first_looks}
    query = f"select experiment, {', '.join(Look._fields)} from store.looks"
    for name, *look in run(con, f"{query} where {at_least('look', first_looks)} order by look"):
        found[name].append(Look(*look))
    return found


def describe(before: Sequence[Look], looks: Columns) -> str:
    after = list(map(Look, *(looks[name].tolist() for name in Look._fields)))
    now, moved = after[-1], set(before) - set(after)
    parts = [f"{now.units:,} units"]
    if (added := now.look - (before[-1].look if before else 1)) > 0:
        parts.append(f"{added:,} new look{'s' * (added > 1)}")
    if restated := moved - set(before[-1:]):
        parts.append(f"{len(restated):,} restated")
    if before and not moved:
        parts.append("nothing changed")
    verdicts = dict.fromkeys(look.verdict for look in (*before[-1:], now))
    return f"{' → '.join(verdicts)} ({', '.join(parts)})"
