"""Files on disk, objects in buckets, and tables in either.

A file's cursor is its size and times, an object's its version, and a table's its last commit. The
bookmark of a file or an object tells what it has gained.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from os.path import isdir, isfile
from pathlib import Path

from liftwatch.storage.database import insert, run, transaction
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged, Stager, find_columns
from liftwatch.storage.sources import records
from liftwatch.storage.sources.buckets import objects, refusals
from liftwatch.storage.sources.buckets.fetching import fetch, portion_of
from liftwatch.storage.sources.changes import Examiner
from liftwatch.storage.sources.contract import Batch, Delivery, Reader
from liftwatch.storage.sources.lakes import delta
from liftwatch.storage.sources.lakes.kinds import DELTA_LOG
from liftwatch.storage.sources.listing import Found, is_url, list_files, natural_order
from liftwatch.storage.sources.records import File, among

log = logging.getLogger("liftwatch")

_STRAY = (
    '{} still counts, though the `path` of source "{}" no longer names it. Take it back with '
    "`liftwatch withdraw`; or, to keep its rows, add it to `path` or move the file away."
)


class Files(Reader):
    def look(self) -> None:
        found, self._skipped = list_files(self.folder, self.rules.source.path)
        self._found = {file.name: file for file in found}
        self._urls = [path for path in self.rules.source.path if is_url(path)]
        self._known = records.file_stamps(self.con, self.rules.name)
        self._changed, self._standing = self._changed_since(self._known)
        for url in self._urls:
            self._refuse_table_around(url)
        # An object that could not be listed is not gone.
        unlisted = [f.path for f in self._found.values() if f.problem and is_url(f.name)]
        self._present = self._found.keys() | {
            file.path
            for url in unlisted
            for file in self._known
            if (file.stamp or file.status == "skipped") and objects.covers(url, file.path)
        }
        self.has_news = bool(self._changed or self._standing)
        self.size = sum(file.size for file in self._changed)

    def deliveries(self, scratch: Path, ids: Iterator[int]) -> Iterator[Delivery]:
        tables = [file for file in self._changed if file.records is not None]
        self._lacks_rows = any(file.problem and is_url(file.name) for file in self._changed)
        yield from self._files(scratch, ids, has_tables=bool(tables))
        for table in tables:
            self.is_partial = self._lacks_rows or table is not tables[-1]
            folder = Path(tempfile.mkdtemp(dir=scratch))
            for delivery in delta.follow(self, table, self._present, folder, ids):
                yield delivery
                self._note(delivery.refused)
            shutil.rmtree(folder)
        self.is_partial = self._lacks_rows
        yield Delivery(refused=self._standing)

    def _files(self, scratch: Path, ids: Iterator[int], has_tables: bool) -> Iterator[Delivery]:
        """In rounds: objects come in portions, and a copy waits for the fate of its original."""
        changed, done = self._changed, set[str]()
        copies = self._copies = dict[str, Found]()
        while changed := [f for f in changed if f.records is None and f.name not in done]:
            remote = [place for place, file in enumerate(changed) if is_url(file.name)]
            beyond = remote[portion_of([changed[place].size for place in remote]) :]
            portion = [copies.get(f.name, f) for f in changed[: min(beyond, default=None)]]
            files, gave_up = fetch(portion, scratch)
            self._lacks_rows |= any(file.problem and is_url(file.name) for file in files)
            self.is_partial = self._lacks_rows or has_tables or bool(beyond)
            copies |= {file.name: file for file in files if is_url(file.name) and not file.problem}
            folder = Path(tempfile.mkdtemp(dir=scratch))
            self._stager = Stager(folder, self.rules.source, self.rules.required.values())
            examiner = Examiner(self.con, self.rules, self._stager, self.run)
            delivery = examiner.examine(files, self._present, ids)
            yield delivery
            refused, waiting = delivery.refused, examiner.waiting
            if alike := {
                copy: refused[first] for copy, first in waiting.items() if first in refused
            }:
                yield Delivery(refused=alike, ids=delivery.ids)
            self._note(refused | alike)
            for file in files:
                self._standing.pop(file.name, None)
            done.update(refused, alike, (batch.name for batch in delivery.batches))
            if gave_up:
                done.update(file.name for file in changed if is_url(file.name))
            shutil.rmtree(folder)
            for name in copies.keys() - waiting.keys():
                Path(copies.pop(name).path).unlink()
            took_back = delivery.superseded or any(batch.replaces for batch in delivery.batches)
            if not (waiting or took_back or beyond or gave_up or self._standing):
                break
            changed, _ = self._changed_since(records.file_stamps(self.con, self.rules.name))

    def read_whole(self, batch: Batch) -> Staged:
        if self._found[batch.name].records is not None:
            return super().read_whole(batch)
        file = self._copies.get(batch.name, self._found[batch.name])
        whole = self._stager.stage(file, offsets=[batch.staged.length])
        if not whole.continues(batch.staged.bookmark):
            raise Refused("it changed while it was being read. A later run will load it.")
        find_columns(self.con, [whole])
        return whole

    def finish(self) -> None:
        """Lists what is skipped or has been left behind by `path`, and forgets what is gone."""
        con, source = self.con, self.rules.name
        known = records.file_stamps(con, source) if self.has_news else self._known
        absent = [file for file in known if file.path not in self._present]
        strays = self._strays([file for file in absent if file.status == "loaded"])
        for file in (file for file in known if file.status == "loaded"):
            self._mark(file, _STRAY.format(file.path, source) if file.path in strays else None)
        listed = {(f.path, f.problem or ""): f.id for f in known if f.status == "skipped"}
        gone = [file.id for file in absent if file.status == "refused"]
        gone += [
            listed[path, why]
            for path, why in listed.keys() - self._skipped.items()
            if path in self._found or path not in self._present
        ]
        if (new := sorted(self._skipped.items() - listed.keys())) or gone:
            skipped = [
                File(id, source, path, "skipped", [], 0, why, self.run)._asdict()
                for id, (path, why) in enumerate(new, start=records.next_id(con, "files"))
            ]
            with transaction(con):
                run(con, f"delete from files where {among('id', gone)}")
                insert(con, "files", skipped)

    def _strays(self, absent: Sequence[File]) -> set[str]:
        """Those that are still there. A bucket is asked until they are found to be gone."""
        on_disk = [(f.path, self.folder / f.path) for f in absent if not is_url(f.path)]
        unnamed = [
            file
            for file in absent
            if file.stamp and is_url(file.path)
            if not any(objects.covers(url, file.path) for url in self._urls)
        ]
        there = objects.still_there(file.path for file in unnamed)
        if gone := [file.id for file in unnamed if file.path not in there]:
            run(self.con, f"update files set stamp = null where {among('id', gone)}")
        there &= {file.path for file in unnamed}
        return there | {name for name, path in on_disk if isfile(path) or isdir(path / DELTA_LOG)}  # noqa: PTH112, PTH113

    def _mark(self, file: File, problem: str | None) -> None:
        if problem != file.problem:
            run(self.con, "update files set problem = ? where id = ?", [problem, file.id])
        if problem:
            log.warning("%s", problem)

    def _note(self, refused: Mapping[str, Refused]) -> None:
        refusals.remember(self.con, self.rules, refused, self._found)

    def _refuse_table_around(self, url: str) -> None:
        """It takes requests of its own, so only new Parquet objects are worth them."""
        new = (f.name for f in self._changed if f.name.endswith(".parquet") and not f.problem)
        if any(objects.covers(url, name) for name in new) and (table := objects.table_around(url)):
            outside = {n: file for n, file in self._found.items() if not objects.covers(url, n)}
            self._found = outside | {table.name: table}
            self._changed, self._standing = self._changed_since(self._known)

    def _changed_since(self, known: list[File]) -> tuple[list[Found], dict[str, Refused]]:
        """What has to be read, in order; and the refusals that need no reading to hold still."""
        opened_with = self.rules.opened_with
        settled = {
            file.path: file.stamp
            for file in known
            if file.stamp and (file.opened_with == opened_with or file.status == "withdrawn")
        }
        refused = {file.path: file for file in known if file.status == "refused"}
        standing = refusals.standing(self.con, self.rules, refused.values(), self._found)
        changed = [
            file
            for name, file in self._found.items()
            if (settled.get(name) != file.stamp or name in refused) and name not in standing
        ]
        if changed:  # a new object may be the earlier content of an overwritten one
            overwritten = (self._found[name] for name in standing if name in settled)
            changed += [file for file in overwritten if file.records is None]
        return sorted(changed, key=natural_order), standing
