"""The experiments that the store knows, and which of them have work to do."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage import layout
from liftwatch.storage.database import Connection, Row, insert, rows, run, scalar, transaction
from liftwatch.storage.definition import Definition

Overrides = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """What an experiment's looks should be made from."""

    definition: Definition
    store: str
    sources: Mapping[str, Row]

    @property
    def batches(self) -> dict[str, int]:
        return {name: self.sources[name]["batch"] for name in self.definition.sources}

    @property
    def latest_time(self) -> datetime | None:
        times = (self.sources[name]["latest_time"] for name in self.definition.sources)
        return max(filter(None, times), default=None)

    @property
    def counted_as(self) -> str:
        return f"{self.store} {self.definition.counting_fingerprint}"

    @property
    def stamp(self) -> str:
        return json.dumps([self.store, self.definition.fingerprint, self.batches], sort_keys=True)

    def can_continue_from(self, seen: Mapping[str, int]) -> bool:
        return all(
            self.sources[name]["oldest"] <= batch <= self.sources[name]["batch"]
            for name, batch in seen.items()
        )


def targets(con: Connection, definitions: Iterable[Definition]) -> list[Target]:
    store = scalar(con, "select id from store.identity")
    sources = {row["source"]: row for row in rows(con, "from store.sources")}
    return [Target(definition, store, sources) for definition in definitions]


def entries(con: Connection) -> dict[str, Row]:
    return {row["experiment"]: row for row in rows(con, "from store.experiments order by 1")}


def entry_of(con: Connection, name: str) -> Row:
    known = {key: entry for key, entry in entries(con).items() if entry["listed"]}
    if name not in known:
        raise UsageError(f'no run has seen an experiment "{name}". {nearest(name, known)}')
    return known[name]


def target_of(con: Connection, name: str) -> Target:
    [target] = targets(con, [Definition.from_text(name, entry_of(con, name)["definition"])])
    return target


def target_as_stored(con: Connection, name: str) -> Target | None:
    """What the attached experiment's looks were made from; None if those rows are gone."""
    [summary] = rows(con, "from experiment.summary")
    as_of = scalar(con, "select as_of from experiment.enrolment where not closed")
    batches = json.loads(summary["batches"])
    [now] = targets(con, [Definition.from_text(name, summary["definition"])])
    if now.counted_as != summary["counted_as"] or not now.can_continue_from(batches):
        return None
    if now.batches == batches:
        return now
    then = {source: {"batch": batch, "latest_time": as_of} for source, batch in batches.items()}
    return Target(now.definition, now.store, then)


def what_ifs(con: Connection) -> dict[str, Overrides]:
    found = run(
        con, "select experiment, overrides from store.experiments where what_if_of is not null"
    )
    return {name: json.loads(overrides) for name, overrides in found}


def register(
    con: Connection,
    definitions: Iterable[Definition],
    overrides: Mapping[str, Overrides],
    in_project: Iterable[str],
    now: datetime,
) -> None:
    """Records what each step is to compute. Writes nothing where nothing has changed."""
    known, listed = entries(con), set(in_project)
    with transaction(con):
        for definition in definitions:
            name = definition.name
            wanted = {
                "definition": definition.text,
                "what_if_of": original_of(name) if name in overrides else None,
                "overrides": json.dumps(overrides[name], default=str)
                if name in overrides
                else None,
            }
            if name in known:
                amend(con, known[name], **wanted)
            else:
                fresh = {"experiment": name, "listed": True, "rows_seen": 0, "last_rows_at": now}
                insert(con, "store.experiments", [fresh | wanted])
        for name, entry in known.items():
            # A concluded experiment stays in the results when the project file is tidied.
            amend(con, entry, listed=original_of(name) in listed or bool(entry["concluded_at"]))


def amend(con: Connection, entry: Row, **values: object) -> None:
    changed = {key: value for key, value in values.items() if entry[key] != value}
    if changed:
        columns = ", ".join(f"{key} = ${key}" for key in changed)
        where = {"name": entry["experiment"]}
        run(
            con, f"update store.experiments set {columns} where experiment = $name", changed | where
        )


def pending(con: Connection, folder: Path, definitions: Iterable[Definition]) -> list[str]:
    """Those whose recorded looks are not what their settings and sources now give."""
    known = entries(con)
    return [
        name
        for target in targets(con, definitions)
        for name in [target.definition.name]
        if known[name]["stamp"] != target.stamp
        or known[name]["problem"]
        or not layout.experiment_file(folder, name).exists()
    ]


def forget(con: Connection, folder: Path, what_if: str) -> None:
    run(con, "delete from store.experiments where experiment = ?", [what_if])
    path = layout.experiment_file(folder, what_if)
    for leftover in path.parent.glob(f"{path.name}*"):
        leftover.unlink()


def original_of(name: str) -> str:
    """The experiment that a what-if varies; any other is its own original."""
    return name.partition("@")[0]
