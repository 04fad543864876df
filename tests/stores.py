"""A store with one source, `s`, for tests of the way from files to events."""

from collections import Counter
from contextlib import ExitStack
from datetime import datetime

import pytest
from projects import toml

from liftwatch.storage.database import run, scalar
from liftwatch.storage.events import ingest
from liftwatch.storage.events.columns import events_table, number_column, text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.removal import withdrawal
from liftwatch.storage.settings.project_file import load_settings
from liftwatch.storage.sources.kinds import kind_of
from liftwatch.storage.store import open_store

NOW = datetime(2026, 6, 1)
HEADER = "user,arm,at,amount\n"
TABLE = events_table("s")


def lines(*users, amount=1):
    return "".join(f"u{user},A,2026-03-01 10:00:00,{amount}\n" for user in users)


class Store:
    """Checks the promises made to readers of the tables after every change."""

    def __init__(self, folder):
        self.folder, self.runs, self._stack = folder, 0, ExitStack()
        self.open()
        self.configure()

    def open(self):
        self.con = self._stack.enter_context(open_store(self.folder))

    def close(self):
        self._stack.close()

    def configure(self, metrics=None, where=None, **source):
        source = {"path": "data", "unit": "user", "arm": "arm", "time": "at"} | source
        metrics = metrics or {"spent": {"type": "revenue", "value": "amount"}}
        experiment = {"source": "s", "arms": ["A", "B"], "where": where, "metrics": metrics}
        tables = {"sources.s": source, "experiments.e": experiment}
        text = "".join(
            f"[{name}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in keys.items() if v is not None)
            for name, keys in tables.items()
        )
        (self.folder / "liftwatch.toml").write_text(text, encoding="utf-8")
        settings = load_settings(self.folder)
        self.source, self.experiments = settings.sources["s"], list(settings.experiments.values())
        return self

    def path(self, name):
        path = self.folder / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, content, mode="wb"):
        with self.path(name).open(mode) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return self

    def append(self, name, content):
        return self.write(name, content, "ab")

    def ingest(self, now=NOW, frame=None):
        def read(run):
            rules = Rules("s", self.source, self.experiments, now)
            reader = kind_of(self.source, frame)(self.con, self.folder, rules, run, frame)
            return ingest.ingest(self.con, self.folder, [reader])

        return self._checked(read)

    def add(self, frame):
        return self.ingest(frame=frame)

    def withdraw(self, file):
        return self._checked(lambda run: withdrawal.withdraw(self.con, self.folder, file))

    def load(self, now=NOW):
        assert self.ingest(now).problems == []
        return self

    def problem(self):
        [problem] = self.ingest().problems
        return problem

    def sql(self, query):
        return run(self.con, query)

    def column(self, expression):
        """Of the rows that count, in the order of the files."""
        query = f"select {expression} from {TABLE} where added > 0 and removed is null"
        return [value for (value,) in self.sql(f"{query} order by file, rowid")]

    def text(self, name):
        return self.column(text_column(name))

    def numbers(self, name="amount"):
        return self.column(f"{number_column(name)}::varchar::double")

    def users(self):
        return sorted(int(user[1:]) for user in self.text("user"))

    def by_file(self):
        """{file name: its rows' users, arms, times and amounts}."""
        names = dict(self.sql("select id, path[6:] from files"))
        found = {}
        row = (
            '[file::varchar, "text:user", "text:arm", time::varchar, "number:amount"::double::text]'
        )
        for file, *values in self.column(row):
            found.setdefault(names[int(file)], []).append(tuple(values))
        return found

    def files(self):
        return self.sql("select path[6:], status from files order by id")

    def set_aside(self):
        return self.sql("select line, reason from set_aside order by file, line")

    def batches(self):
        [found] = self.sql("select batch, oldest from sources") or [(0, 0)]
        return found

    def _at(self, batch):
        visible = f"added <= {batch} and coalesce(removed > {batch}, true)"
        return Counter(self.sql(f"select file, key, time from {TABLE} where {visible}"))

    def _checked(self, change):
        before, _ = self.batches()
        rows_before = self._at(before) if before else Counter()
        self.runs += 1
        result = change(self.runs)

        batch, oldest = self.batches()
        counted = self._at(batch)
        assert oldest <= batch >= before
        assert oldest > before or self._at(before) == rows_before
        assert batch > before or counted == rows_before
        read = scalar(self.con, "select coalesce(sum(rows), 0) from files where status = 'loaded'")
        left_out = [reason for _, reason in self.set_aside() if reason != "unreadable_value"]
        assert read == counted.total() + len(left_out)
        assert not list((self.folder / ".liftwatch" / "scratch").glob("tmp*"))
        return result


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / "it's [a] project=1*"
    folder.mkdir()
    opened = Store(folder)
    yield opened
    opened.close()
