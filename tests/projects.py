"""Small projects on disk, for tests that go through the whole pipeline."""

import csv
import json
from collections import Counter
from functools import cache
from threading import Lock

import duckdb
from click.testing import CliRunner

from liftwatch import Project
from liftwatch.cli import main
from liftwatch.storage import database, layout
from liftwatch.storage.results.query import Results

_READING = Lock()


@cache
def _reader():
    con = duckdb.connect(config=database.SETTINGS)
    database.run(con, "set TimeZone = 'UTC'")
    return con


def toml(value):
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None)
        return "{ " + ", ".join(pairs) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


class Sandbox(Project):
    """A project whose files the test writes."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder)

    def configure(self, **tables):
        """Writes the project file from dicts; keys whose value is None are left out."""
        lines = [
            f"[{name}]\n"
            + "".join(f"{json.dumps(k)} = {toml(v)}\n" for k, v in table.items() if v is not None)
            for name, table in tables.items()
        ]
        (self.folder / "liftwatch.toml").write_text("\n".join(lines), encoding="utf-8")
        return self

    def shop(self, *, metrics=None, seen=None, orders=None, **experiment):
        """One experiment `e` with arms A and B, over `seen/*.csv` and `orders/*.csv`."""
        sources = {
            "seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"} | (seen or {}),
            "orders": {"path": "orders", "unit": "user", "time": "at"} | (orders or {}),
        }
        metrics = metrics or {
            "bought": {"type": "conversion", "source": "orders"},
            "spent": {"type": "revenue", "source": "orders", "value": "amount"},
        }
        experiment = {"source": "seen", "arms": ["A", "B"], "metrics": metrics} | experiment
        return self.configure(sources=sources, experiments={"e": experiment})

    def write(self, path, header, rows):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", newline="", encoding="utf-8") as out:
            csv.writer(out, lineterminator="\n").writerows([header.split(","), *rows])
        return file

    def seen(self, *rows, name="1"):
        return self.write(f"seen/{name}.csv", "user,arm,at", rows)

    def orders(self, *rows, name="1"):
        return self.write(f"orders/{name}.csv", "user,at,amount", rows)

    def enrol(self, counts, *, name="1", start=1, days=10):
        """Writes units for `{arm: (converters, units)}`, evenly over `days` of March 2026."""
        units = sorted(
            ((i + 0.5) / n, f"{name}{arm}{i}", arm, i * x // n != (i + 1) * x // n)
            for arm, (x, n) in counts.items()
            for i in range(n)
        )
        dated = [
            (u, arm, f"2026-03-{start + int(at * days):02} 12:00", c) for at, u, arm, c in units
        ]
        self.seen(*(row[:3] for row in dated), name=name)
        self.orders(*((u, at, 10) for u, _, at, converts in dated if converts), name=name)

    def run_ok(self, *experiments):
        result = self.run(*experiments)
        assert result.problems == []
        return result

    def sql(self, query, parameters=None):
        """On one database for all tests: `Project.sql` starts its own, in 20 ms."""
        with _READING:
            database.attach(con := _reader(), layout.results_file(self.folder), "results")
            try:
                database.run(con, "use results")
                return Results(con).frame(query, parameters)
            finally:
                database.run(con, "use memory; detach results")

    def rows(self, query):
        return self.sql(query).rows()

    def final(self, metric, experiment="e"):
        """{arm: (n, converters, total)} at the open look."""
        found = self.sql(
            "select arm, n, converters, total from arms "
            "where not closed and metric = ? and experiment = ?",
            [metric, experiment],
        )
        return {arm: tuple(rest) for arm, *rest in found.rows()}

    def health(self, metric=None, experiment="e"):
        """Rows by reason, for a metric or for the exposures."""
        found = self.sql(
            "select reason, sum(rows) from health where rows > 0 and experiment = ? "
            "and metric is not distinct from ? group by all",
            [experiment, metric],
        )
        return Counter(dict(found.rows()))

    def command(self, *arguments):
        return CliRunner().invoke(
            main, [*arguments, "--project", str(self.folder)], catch_exceptions=False
        )
