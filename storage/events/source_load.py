"""One source's way through a run: look, stage, adopt the settings, load."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from liftwatch.analysis.keys import Mistake
from liftwatch.storage.database import Connection, run, transaction
from liftwatch.storage.events import naming, rereading, table
from liftwatch.storage.events.load import Loader
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import times
from liftwatch.storage.formats.staging import Stager
from liftwatch.storage.sources import records
from liftwatch.storage.sources.changes import Changes, Examiner, changed_files, refuse
from liftwatch.storage.sources.listing import Found
from liftwatch.storage.sources.records import File
from liftwatch.storage.sources.withdrawal import retire


class SourceLoad:
    def __init__(
        self,
        con: Connection,
        rules: Rules,
        found: Sequence[Found],
        run_id: int,
        frame: Found | None = None,
    ) -> None:
        self._frame = frame
        self._con, self._rules, self._found, self._run = con, rules, found, run_id
        self._known = records.file_stamps(con, rules.name)  # the rest only if there is work
        stored = run(con, "select rules from sources where source = ?", [rules.name])
        self._rules_before: str | None = stored[0][0] if stored else None
        self._has_new_rules = self._rules_before != rereading.describe(con, rules)
        self._changed = changed_files(found, self._known, rules)
        self._changes = Changes()
        self.files = self.rows = 0
        self.problems: dict[str, str] = {}

    @property
    def size(self) -> int:
        return sum(file.size for file in self._changed)

    @property
    def has_work(self) -> bool:
        return bool(
            self._changed
            or self._has_new_rules
            or self._forgotten()
            or table.has_due_rows(self._con, self._rules)
        )

    def stage(self, scratch: Path, ids: Iterator[int]) -> None:
        """Changes nothing in the store."""
        self._known = self._recorded()
        rules, self._ids = self._rules, ids
        self._stager = Stager(scratch, rules.source, rules.named, rules.sought)
        if self._frame:
            self._changes = self._examiner().examine_frame(self._frame, next(ids))
        elif self._changed:
            self._changes = self._examiner().examine(self._changed, self._found, ids)

    def unknown_columns(self, folder: Path) -> Iterator[Mistake]:
        files = [(file.path, file.columns) for file in self._known if file.status == "loaded"]
        files += [(a.found.name, a.staged.columns) for a in self._changes.arrivals]
        columns = set(itertools.chain.from_iterable(own for _, own in files))
        example = next((path for path, own in reversed(files) if own), "")
        yield from naming.unknown_columns(folder, self._rules, columns, example)

    def unusable_settings(self) -> Iterator[Mistake]:
        source = self._rules.source
        if source.delimiter in ('"', "\n", "\r", "\0"):
            yield ("sources", self._rules.name, "delimiter"), "this cannot separate fields"
        try:
            if self._has_new_rules and source.time_format:
                run(self._con, f"select {times.as_iso('t', source, 'true')} from (select '' as t)")
            if source.encoding:
                b"\0\0\0\0".decode(source.encoding)
        except duckdb.Error as error:
            yield ("sources", self._rules.name, "time_format"), str(error).splitlines()[0]
        except (LookupError, ValueError):
            yield ("sources", self._rules.name, "encoding"), 'name an encoding, such as "cp1252"'

    def adopt_rules(self) -> Iterator[Mistake]:
        """Within the caller's transaction, which is to be rolled back if there are mistakes."""
        if self._has_new_rules:
            leaving = [arrival.id for arrival in self._changes.arrivals if arrival.replaces]
            refusals = rereading.adopt(self._con, self._rules, self._rules_before, leaving)
            is_upgrade = rereading.is_upgrade(self._rules, self._rules_before)
            subject = (
                "this version of liftwatch refuses"
                if is_upgrade
                else "the changed settings do not fit"
            )
            for path, why in itertools.islice(refusals.items(), 3):
                yield (
                    ("sources", self._rules.name),
                    f"{subject} {path}, which is loaded already: {why} "
                    "Nothing was changed; `liftwatch withdraw` takes a file back.",
                )

    def load(self) -> None:
        con, rules = self._con, self._rules
        if table.has_due_rows(con, rules):
            with transaction(con):
                table.release_due_rows(con, rules)
        may_purge = True
        while self._apply(self._changes, may_purge=may_purge):
            # Whether a copy counts is known only once its original has been dealt with.
            self._known, may_purge = self._recorded(), False
            done = {arrival.found for arrival in self._changes.arrivals}
            changed = changed_files(self._found, self._known, rules)
            left = [file for file in changed if file.name not in self.problems and file not in done]
            self._changes = self._examiner().examine(left, self._found, self._ids)

    def _apply(self, changes: Changes, *, may_purge: bool) -> bool:
        """Gives whether some copies need another look."""
        con, rules = self._con, self._rules
        stored = table.stored_columns(con, rules)
        refuse(changes, naming.misfitting_files(rules, changes.arrivals, stored))
        if may_purge and changes.arrivals:
            with transaction(con):
                table.purge(con, rules.name)
        self.rows += Loader(con, rules, self._stager, self._run).load(changes)
        self.files += len(changes.arrivals)
        for copy, original in changes.waiting.items():
            if original in changes.refused:
                changes.refused[copy] = changes.refused[original]
        with transaction(con):
            for file in changes.superseded:
                retire(con, file, "replaced")
            if forgotten := self._forgotten():
                unread = "status in ('refused', 'duplicate')"
                run(con, f"delete from files where {unread} and {records.among('id', forgotten)}")
            records.save_files(con, rules.name, [*changes.noted, *self._refusals(changes)])
        return bool(
            changes.waiting or changes.superseded or any(a.replaces for a in changes.arrivals)
        )

    def _refusals(self, changes: Changes) -> Iterator[File]:
        """The records of refused files, where they have news."""
        known = {file.path: file.problem for file in self._known if file.status == "refused"}
        for file in sorted(changes.refused, key=lambda file: changes.ids[file.name]):
            problem = self.problems[file.name] = f"{file.name}: {changes.refused[file]}"
            if not self._frame and known.get(file.name) != problem:
                id = changes.ids[file.name]
                yield File(id, self._rules.name, file.name, "refused", [], 0, problem, self._run)

    def _forgotten(self) -> list[int]:
        """Refused files that are gone. Without a `path`, nobody has looked."""
        refused = [file for file in self._known if file.status == "refused"]
        if not (refused and self._rules.source.path):
            return []
        present = {file.name for file in self._found}
        return [file.id for file in refused if file.path not in present]

    def _recorded(self) -> list[File]:
        return records.files_where(self._con, "source = ?", self._rules.name)

    def _examiner(self) -> Examiner:
        return Examiner(self._con, self._rules, self._stager, self._known, self._run)
