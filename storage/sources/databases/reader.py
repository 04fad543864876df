"""A query's rows, kept as one entry of `files` that grows, or is replaced whole.

With a cursor, each reading overlaps the last by the lookback. `recent_rows` has the hashes of the
rows in that overlap, so that only new and revised ones are stored.
"""

import hashlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from liftwatch.analysis.errors import nearest
from liftwatch.storage.database import identifier, literal, run, transaction
from liftwatch.storage.events.columns import column_key, is_ignored
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Batch, Delivery, Reader
from liftwatch.storage.sources.databases.asking import ask, session_for
from liftwatch.storage.sources.databases.cursors import Cursors, Position
from liftwatch.storage.sources.databases.reading import Reading
from liftwatch.storage.sources.databases.session import Answer, Question
from liftwatch.storage.sources.listing import look_at
from liftwatch.storage.sources.records import File

log = logging.getLogger("liftwatch")

_STRAY = (
    '{} still counts, though source "{}" now reads a database. Take it back with '
    "`liftwatch withdraw`; or, to keep its rows, move the file away."
)


class Database(Reader):
    def look(self) -> None:
        self.has_news = True  # only the query can tell
        self._name, self._began = f"query of {self.rules.name}", time.monotonic()
        own = records.files_where(self.con, "source = ? and path = ?", self.rules.name, self._name)
        self._earlier = next((file for file in own if file.status == "loaded"), None)
        self._was_refused = any(file.status == "refused" for file in own)
        self._recent = "select null where false"

    def deliveries(self, scratch: Path, ids: Iterator[int]) -> Iterator[Delivery]:
        delivery, earlier = Delivery(ids={self._name: next(ids)}), self._earlier
        try:
            batch = self._read(scratch / "answer", earlier.id if earlier else next(ids))
        except Refused as refusal:
            yield replace(delivery, refused={self._name: refusal})
            return
        if not earlier or batch.staged.pieces or batch.replaces:
            yield replace(delivery, batches=[batch])
        elif self._was_refused or batch.cursor != earlier.stamp:
            yield delivery  # the store must not change before the first one
            with transaction(self.con):
                records.save_files(self.con, earlier.source, [earlier._replace(stamp=batch.cursor)])
                self.commit()

    def commit(self) -> None:
        name = self.rules.name
        run(self.con, "delete from recent_rows where source = ?", [name])
        run(self.con, f"insert into recent_rows select ?, * from ({self._recent})", [name])

    def finish(self) -> None:
        """Files from before the source named a database may hold the same events."""
        for file in records.file_stamps(self.con, self.rules.name):
            if file.status == "loaded":
                is_stray = look_at(str(self.folder / file.path), file.path)
                problem = _STRAY.format(file.path, file.source) if is_stray else None
                if problem != file.problem:
                    run(self.con, "update files set problem = ? where id = ?", [problem, file.id])
            elif file.status in ("refused", "skipped") and file.path != self._name:
                run(self.con, "delete from files where id = ?", [file.id])

    def _read(self, path: Path, id: int) -> Batch:
        """A batch that neither has rows nor replaces any means that nothing is new."""
        source, earlier = self.rules.source, self._earlier
        session = session_for(source.database or "", self.folder, source.timeout)
        start, grown = self._start(session.address.identity)
        cursor, floor = start.column or source.cursor, start.floor(source.lookback)
        answer = ask(session, Question(source.query or "", source.ignore, cursor, floor), path)
        reading = self._with_stored_columns(Reading.of(self.con, path), grown)

        if not source.cursor:
            staged = reading.staged(digest=reading.digest())
            if earlier and staged.digest == earlier.read_to.digest and not self.reread:
                return Batch(id, self._name, start.text, replace(staged, pieces=[]), earlier)
            return self._in_place_of_all(id, start, staged)

        cursors = self._cursors(reading, answer)
        end = self._advanced(start, cursors, answer)
        was_asked_for, comes_again = (
            p.covers(cursors.cursor, source.lookback) for p in (start, end)
        )
        self._recent = f"select distinct {reading.hash} from {reading.rows} where {comes_again}"
        if not grown:
            return self._in_place_of_all(id, end, reading.staged())
        known = f"select hash from recent_rows where source = {literal(self.rules.name)}"
        is_new = f"{was_asked_for} and {reading.hash} not in ({known})"
        news = reading.with_rows(is_new, in_order=not source.time)
        return Batch(id, self._name, end.text, news.staged(after=grown.rows), grown)

    def _start(self, database: str) -> tuple[Position, File | None]:
        """Where to read from, and the stored rows that this reading adds to."""
        source, earlier = self.rules.source, self._earlier
        asked = [database, (source.query or "").strip(), column_key(source.cursor or "")]
        digest = hashlib.sha256(repr(asked).encode()).hexdigest()[:32]
        if source.cursor and earlier and earlier.stamp and not self.reread:
            stored = Position.from_text(earlier.stamp)
            if stored.asked == digest:
                return stored, earlier
        return Position(digest), None

    def _in_place_of_all(self, id: int, end: Position, staged: Staged) -> Batch:
        earlier = self._earlier
        if earlier and earlier.rows and not (staged.pieces or self.reread):
            raise Refused(
                "it gives no rows now, as while a table is being rebuilt. Its earlier rows count "
                f"until it does, or until `liftwatch run --reread {self.rules.name}`."
            )
        return Batch(id, self._name, end.text, staged, earlier, replaces=bool(earlier))

    def _with_stored_columns(self, reading: Reading, grown: File | None) -> Reading:
        """A column that only the later rows had would pass for blank in the others."""
        reading = reading.with_columns(lambda key: not is_ignored(self.rules.source, key))
        own, earlier = reading.shape.columns, self._earlier
        stored = earlier.columns if earlier and earlier.rows else own
        for column in self.rules.named:
            if column in stored and column not in own:
                raise Refused(f'it has lost the column "{column}". {nearest(column, own)}'.strip())
            if grown and column in own and column not in stored:
                remedy = f"`liftwatch run --reread {self.rules.name}` takes it in"
                log.warning('The %s has gained the column "%s". %s.', self._name, column, remedy)
        return reading.with_columns(lambda key: key in stored) if grown else reading

    def _cursors(self, reading: Reading, answer: Answer) -> Cursors:
        wanted, relation = self.rules.source.cursor or "", self.con.sql(f"from {reading.rows}")
        keys = [column_key(name) for name in relation.columns]
        if (key := column_key(wanted)) not in keys:
            advice = nearest(wanted, answer.names)
            raise Refused(f'it has no column "{wanted}", the source\'s `cursor`. {advice}'.strip())
        if f"{key}_(2)" in keys:
            raise Refused(f'it has two columns named "{wanted}". Rename one.')
        place = keys.index(key)
        kind = answer.cursor_type or relation.types[place].id
        return Cursors(self.con, reading.rows, identifier(relation.columns[place]), kind)

    def _advanced(self, position: Position, cursors: Cursors, answer: Answer) -> Position:
        source = self.rules.source
        key = column_key(source.cursor or "")
        spelled = next((name for name in answer.names if column_key(name) == key), key)
        position = replace(position, column=spelled)
        position = replace(position, kind=cursors.kind(position))
        now = self.rules.now + timedelta(seconds=time.monotonic() - self._began)
        if position.kind == "integer":
            return cursors.after_integers(position, self.rules.now - source.lookback, now)
        return cursors.after_times(
            position, min(now, _in_utc(answer.clock or now)), source.timezone
        )


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
