"""The experiments' open looks as they are stored, for the history and the alerts."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from liftwatch.analysis.decision.open_look import Doubt, OpenLook
from liftwatch.storage.database import Connection, Row, literal, rows
from liftwatch.storage.settings.definition import Definition

_OTHERS_ROWS = ("unrelated", "other_experiment", "orphan")


class Reached(NamedTuple):
    look: OpenLook
    rows_seen: int
    """Its own rows, as a shared source also brings those of others."""
    digest: str
    """Changes with all that the look is estimated from."""


def read_open_looks(con: Connection, names: Sequence[str]) -> dict[str, Reached]:
    """Of those that have one."""

    def by_experiment(table: str, test: str = "true") -> dict[str, list[Row]]:
        found, among = defaultdict(list), f"experiment in ({', '.join(map(literal, names))})"
        query = f"select * exclude (run) from store.{table} where {among} and {test}"
        for row in rows(con, query) if names else []:
            found[row.pop("experiment")].append(row)
        return found

    looks, arms, trajectory = (
        by_experiment(table, "not closed") for table in ("looks", "arms", "trajectory")
    )
    summaries, fates, doubts, segments = map(
        by_experiment, ("summaries", "fates", "doubts", "segments")
    )
    mismatches, found = by_experiment("notes", "reason = 'sample_ratio_mismatch'"), {}
    for name in filter(looks.get, names):
        [look], [summary] = looks[name], summaries[name]
        design = Definition.from_text(name, summary["definition"]).design
        open_look = OpenLook(
            name,
            design,
            [_without(row, "closed") for row in arms[name]],
            [_without(row, "closed", "as_of", "units") for row in trajectory[name]],
            doubts=[Doubt(**row) for row in doubts[name]],
            segments=segments[name],
            past_mismatch=next((note["detail"] for note in mismatches[name]), None),
            orphan_share=_orphan_share([f for f in fates[name] if f["metric"] == design.primary]),
            **_without(look, "closed", "enrolled", "since", "by_phase", "digest"),
        )
        seen = sum(fate["rows"] for fate in fates[name] if fate["reason"] not in _OTHERS_ROWS)
        digest = sha256(repr([look[key] for key in ("digest", "since", "reason")]).encode())
        found[name] = Reached(open_look, seen, digest.hexdigest()[:32])
    return found


def _without(row: Row, *names: str) -> Row:
    return {name: value for name, value in row.items() if name not in names}


def _orphan_share(fates: list[Row]) -> float | None:
    matched = ("counted", "before_exposure", "after_")
    orphans = sum(fate["rows"] for fate in fates if fate["reason"] == "orphan")
    others = sum(fate["rows"] for fate in fates if fate["reason"].startswith(matched))
    return orphans / (orphans + others) if orphans else None
