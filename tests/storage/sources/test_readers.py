"""A further kind of source needs only a reader, and its line in `KINDS`."""

import polars as pl
import pytest

from liftwatch.storage.events import table
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import stage_table
from liftwatch.storage.sources import kinds, records
from liftwatch.storage.sources.contract import Batch, Delivery, Reader


class Queue(Reader):
    """One growing batch, whose cursor is the number of users read."""

    users = None

    def look(self):
        self.has_news = True

    def deliveries(self, scratch, ids):
        if self.users is None:
            yield Delivery(refused={"queue": Refused("it is down.")}, ids={"queue": next(ids)})
            return
        [earlier] = records.loaded_files(self.con, self.rules.name) or [None]
        new = self.users[int(earlier.stamp) if earlier else 0 :]
        rows = pl.DataFrame({"user": new, "arm": "A", "at": "2026-03-01", "amount": 1})
        id, staged = earlier.id if earlier else next(ids), stage_table(self.con, rows, "queued")
        yield Delivery([Batch(id, "queue", str(len(self.users)), staged, earlier)])


def test_a_cursor_commits_with_its_rows(store, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setitem(kinds.KINDS, Queue, lambda source, handed: not source.path)
    assert store.configure(path=None).problem() == "queue: it is down."
    monkeypatch.setattr(Queue, "users", ["u1", "u2"])
    assert store.load().sql("select path, status, stamp from files") == [("queue", "loaded", "2")]
    Queue.users.append("u3")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(table, "close_batch", interrupt)
        store.ingest()
    assert (store.users(), store.sql("select stamp from files")) == ([1, 2], [("2",)])
    assert store.load().users() == [1, 2, 3]
