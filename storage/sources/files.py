"""Files on disk. A file's cursor is its size and times; its bookmark tells what it has gained."""

import logging
from collections.abc import Iterator
from pathlib import Path

from liftwatch.storage.database import run, transaction
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged, Stager, find_columns
from liftwatch.storage.sources import records
from liftwatch.storage.sources.changes import Examiner
from liftwatch.storage.sources.contract import Batch, Delivery, Reader
from liftwatch.storage.sources.listing import Found, list_files, look_at, natural_order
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
        self._known = records.file_stamps(self.con, self.rules.name)
        self._changed = self._changed_since(self._known)
        self.has_news, self.size = bool(self._changed), sum(file.size for file in self._changed)

    def deliveries(self, scratch: Path, ids: Iterator[int]) -> Iterator[Delivery]:
        """Whether a copy counts is known only once its original has been dealt with."""
        self._stager = Stager(scratch, self.rules.source, self.rules.required.values())
        changed, done = self._changed, set[str]()
        while changed:
            examiner = Examiner(self.con, self.rules, self._stager, self.run)
            delivery = examiner.examine(changed, self._found, ids)
            yield delivery
            refused, copies = delivery.refused, examiner.waiting.items()
            if alike := {copy: refused[first] for copy, first in copies if first in refused}:
                yield Delivery(refused=alike, ids=delivery.ids)
            if not (copies or delivery.superseded or any(b.replaces for b in delivery.batches)):
                return
            done.update(refused, alike, (batch.name for batch in delivery.batches))
            known = records.file_stamps(self.con, self.rules.name)
            changed = [file for file in self._changed_since(known) if file.name not in done]

    def read_whole(self, batch: Batch) -> Staged:
        whole = self._stager.stage(self._found[batch.name], offsets=[batch.staged.length])
        if not whole.continues(batch.staged.bookmark):
            raise Refused("it changed while it was being read. A later run will load it.")
        find_columns(self.con, [whole])
        return whole

    def finish(self) -> None:
        """Lists what is skipped or has been left behind by `path`, and forgets what is gone."""
        con, source = self.con, self.rules.name
        known = records.file_stamps(con, source) if self.has_news else self._known
        absent = [file for file in known if file.path not in self._found]
        for file in (file for file in absent if file.status == "loaded"):
            is_stray = look_at(str(self.folder / file.path), file.path)
            self._mark(file, _STRAY.format(file.path, source) if is_stray else None)
        for file in known:
            if file.status == "loaded" and file.path in self._found:
                self._mark(file, None)
        listed = {(f.path, f.problem or ""): f.id for f in known if f.status == "skipped"}
        gone = [file.id for file in absent if file.status == "refused"]
        gone += [listed[entry] for entry in listed.keys() - self._skipped.items()]
        if (new := sorted(self._skipped.items() - listed.keys())) or gone:
            skipped = [
                File(id, source, path, "skipped", [], 0, why, self.run)._asdict()
                for id, (path, why) in enumerate(new, start=records.next_id(con, "files"))
            ]
            with transaction(con):
                run(con, f"delete from files where {among('id', gone)}")
                records.insert_many(con, "files", skipped)

    def _mark(self, file: File, problem: str | None) -> None:
        if problem != file.problem:
            run(self.con, "update files set problem = ? where id = ?", [problem, file.id])
        if problem:
            log.warning("%s", problem)

    def _changed_since(self, known: list[File]) -> list[Found]:
        opened_with = self.rules.opened_with
        settled = {
            file.path: file.stamp
            for file in known
            if file.stamp and (file.opened_with == opened_with or file.status == "withdrawn")
        }
        refused = {file.path for file in known if file.status == "refused"}
        found = self._found.values()
        changed = [f for f in found if settled.get(f.name) != f.stamp or f.name in refused]
        return sorted(changed, key=natural_order)
