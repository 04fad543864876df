"""Tells what each changed file means: new, grown, moved, a duplicate, or overwritten."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Generic, TypeVar

from liftwatch.storage.database import Connection
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused, Unavailable
from liftwatch.storage.formats.staging import Staged, Stager, find_columns
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Batch, Delivery
from liftwatch.storage.sources.listing import Found
from liftwatch.storage.sources.partitions import are_apart
from liftwatch.storage.sources.records import NO_FILE, File

T = TypeVar("T")


class _ByContent(Generic[T]):
    """Files by their digests. Equal files in different partitions are no copies of each other."""

    def __init__(self, named: Collection[str]) -> None:
        self._named = named
        self._entries: dict[str, list[tuple[str, T]]] = {}

    def add(self, digest: str, name: str, value: T) -> None:
        self._entries.setdefault(digest, []).append((name, value))

    def like(self, digest: str, file: Found) -> Iterator[T]:
        entries = self._entries.get(digest, [])
        return (value for name, value in entries if not are_apart(name, file.name, self._named))


class Examiner:
    """Stages the changed files of one source, and changes nothing in the store."""

    def __init__(self, con: Connection, rules: Rules, stager: Stager, run: int) -> None:
        known = records.files_where(con, "source = ?", rules.name)
        self._con, self._rules, self._stager, self._run = con, rules, stager, run
        self._known = {file.id: file for file in known}
        self._read = {f.path: f for f in known if f.stamp and f.status in ("loaded", "withdrawn")}
        self._loaded, self._arriving = _ByContent[File](stager.named), _ByContent[str](stager.named)
        for digest, id in reversed(records.known_digests(con, rules.name)):
            self._loaded.add(digest, self._known[id].path, self._known[id])
        self._delivery = Delivery()
        self.waiting: dict[str, str] = {}
        """By name, the copies of batches, whose fate they share."""

    def examine(
        self, changed: Sequence[Found], present: Collection[str], ids: Iterator[int]
    ) -> Delivery:
        """`present` are all the files on disk, and `ids` are free ones."""
        # A refused file keeps its place in the order.
        kept = {f.path: f.id for f in self._known.values() if f.status == "refused"}
        self._delivery.ids = {file.name: kept.get(file.name) or next(ids) for file in changed}
        strays = [file for file in changed if not self._is_as_read(file)]
        in_place = set(present) - {file.name for file in strays}
        departed = [
            file
            for file in self._known.values()
            if file.status == "loaded" and file.rows and file.opened_with == self._rules.opened_with
            if file.stamp != NO_FILE and not (file.stamp and file.path in in_place)
        ]
        staged, moved_from = self._stage_whole(strays, departed)
        moved = {file.id for file in moved_from.values()}
        for file, copy in staged.items():
            earlier = self._read.get(file.name)
            if earlier and earlier.status == "loaded" and earlier.id not in moved:
                self._overwritten(file, copy, earlier)
            elif file in moved_from:
                self._try_to_follow(file, moved_from[file])
            else:
                self._new(file, copy)
        batches = self._delivery.batches = sorted(
            self._delivery.batches, key=lambda batch: batch.id
        )
        failed = find_columns(self._con, [batch.staged for batch in batches])
        self._delivery.refuse({batches[index].id: why for index, why in failed.items()})
        return self._delivery

    def _is_as_read(self, file: Found) -> bool:
        """Deals with a file that is still the one read at its path, though perhaps longer."""
        earlier = self._read.get(file.name)
        return earlier is not None and self._try_to_follow(file, earlier)

    def _try_to_follow(self, file: Found, earlier: File) -> bool:
        try:
            return self._follow(file, earlier)
        except Refused as refusal:
            self._delivery.refused[file.name] = refusal
            return True

    def _follow(self, file: Found, earlier: File) -> bool:
        mark, opened_with = earlier.read_to, self._rules.opened_with
        restamped = earlier._replace(path=file.name, stamp=file.stamp, opened_with=opened_with)
        if earlier.opened_with == opened_with and earlier.rows:
            staged, is_whole = self._stager.stage(file, mark), False
            if not staged.continues(mark):
                return False
        elif earlier.rows and not self._starts_as_before(file, earlier):
            return False
        else:
            staged, is_whole = self._stager.stage(file), True
        if staged.bookmark == mark:
            self._delivery.noted.append(restamped._replace(is_western=staged.is_western))
        elif earlier.status == "withdrawn":
            raise Refused(
                "it was withdrawn and has grown since. Move the new rows to a file of their own."
            )
        elif is_whole:
            self._replacement(file, staged, earlier)
        else:
            self._arrive(Batch(earlier.id, file.name, file.stamp, staged, earlier))
        return True

    def _starts_as_before(self, file: Found, earlier: File) -> bool:
        """Whether only the settings have changed, not what the file held."""
        if file.stamp == earlier.stamp:
            return True
        before = self._rules.source.model_copy(update=json.loads(earlier.opened_with or "{}"))
        try:
            digest = self._stager.digest_up_to(file, earlier.read_to.length, before)
        except Unavailable:
            raise
        except Refused:
            return False
        return digest == earlier.read_to.digest

    def _stage_whole(
        self, files: Sequence[Found], departed: Sequence[File]
    ) -> tuple[dict[Found, Staged], dict[Found, File]]:
        """Also finds those that are a `departed` file under a new name, as after a log rotation."""
        marks = {file.id: file.read_to for file in departed}
        offsets = sorted({mark.length for mark in marks.values()})
        gone = _ByContent[File](self._stager.named)
        for old in reversed(departed):
            gone.add(marks[old.id].digest, old.path, old)
        staged, moved_from = {}, {}
        for file in files:
            try:
                staged[file] = copy = self._stager.stage(file, offsets=offsets)
            except Refused as refusal:
                self._delivery.refused[file.name] = refusal
                continue
            for old in (f for d in reversed(copy.digests.values()) for f in gone.like(d, file)):
                if old.id in marks and copy.continues(marks[old.id]):
                    moved_from[file] = old
                    del marks[old.id]
                    break
        return staged, moved_from

    def _overwritten(self, file: Found, staged: Staged, earlier: File) -> None:
        match self._rules.source.on_rewrite:
            case "add":
                self._new(file, staged)
            case "replace" if staged.length and (staged.pieces or staged.shape.names):
                self._replacement(file, staged, earlier)
            case "replace":
                self._delivery.refused[file.name] = Refused(
                    "it is empty now. Its earlier rows count until it has a header again, or "
                    "until `liftwatch withdraw` takes them back."
                )
            case _:
                self._delivery.refused[file.name] = Refused(
                    "it has been overwritten, and its earlier rows still count. Set the source's "
                    '`on_rewrite` to "replace" if the new rows stand for them, or to "add" if '
                    "both count."
                )

    def _replacement(self, file: Found, staged: Staged, earlier: File) -> None:
        is_copy = next(self._loaded.like(staged.digest, file), earlier).id != earlier.id
        if staged.pieces and (is_copy or any(self._arriving.like(staged.digest, file))):
            self._delivery.superseded.append(earlier)
        else:
            self._arrive(Batch(earlier.id, file.name, file.stamp, staged, earlier, replaces=True))

    def _new(self, file: Found, staged: Staged) -> None:
        id = self._delivery.ids[file.name]
        if staged.pieces and (original := next(self._loaded.like(staged.digest, file), None)):
            self._delivery.noted.append(
                original._replace(
                    id=id,
                    path=file.name,
                    status="duplicate",
                    rows=0,
                    problem=f"a copy of {original.path}",
                    run=self._run,
                    stamp=file.stamp,
                    opened_with=self._rules.opened_with,
                    bookmark=json.dumps(staged.bookmark),
                )
            )
        elif staged.pieces and (first := next(self._arriving.like(staged.digest, file), None)):
            self.waiting[file.name] = first
        else:
            self._arrive(Batch(id, file.name, file.stamp, staged))

    def _arrive(self, batch: Batch) -> None:
        self._arriving.add(batch.staged.digest, batch.name, batch.name)
        self._delivery.batches.append(batch)
