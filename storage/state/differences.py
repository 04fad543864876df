"""Says in a sentence how an update changed an experiment's looks."""

from collections.abc import Sequence
from typing import NamedTuple

from liftwatch.storage.database import Connection, run


class Look(NamedTuple):
    look: int
    units: int
    verdict: str
    digest: int


def looks_from(con: Connection, first_look: int) -> list[Look]:
    """In order, so the open one is last."""
    query = f"""
        select look, units, verdict,
            sum(hash(closed, as_of, fingerprint, metric, arm, n, converters, total, m2,
                adjusted.total::float, adjusted.m2::float))  -- their last digits vary with batching
        from looks join enrolment using (look) join totals using (look), summary
        where look >= {first_look} group by all order by look
    """
    return [Look(*row) for row in run(con, query)]


def describe(before: Sequence[Look], after: Sequence[Look]) -> str:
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
