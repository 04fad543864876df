"""One source's way through a run: stage, adopt the settings, load."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import duckdb

from liftwatch.analysis.keys import Mistake
from liftwatch.storage.database import run, transaction
from liftwatch.storage.events import naming, numbers, rereading, table
from liftwatch.storage.events.load import Loader
from liftwatch.storage.formats import times
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Delivery, Reader
from liftwatch.storage.sources.records import File


class SourceLoad:
    def __init__(self, reader: Reader) -> None:
        self.reader, self._con, self._rules = reader, reader.con, reader.rules
        con, rules = self._con, self._rules
        stored = run(con, "select rules, numbers from sources where source = ?", [rules.name])
        [(self._rules_before, wanted)] = stored or [(None, None)]
        self._described = rereading.describe(con, rules)
        self._has_new_rules = self._rules_before != self._described
        self._has_new_metrics = wanted != rules.wanted
        self._has_due_rows = table.has_due_rows(con, rules)
        self.has_work = (
            reader.has_news or self._has_new_rules or self._has_new_metrics or self._has_due_rows
        )
        self.files = self.rows = 0
        self.problems: list[str] = []

    def stage(self, scratch: Path, ids: Iterator[int]) -> None:
        """Changes nothing in the store."""
        self._later = self.reader.deliveries(scratch, ids)
        self._first = next(self._later, Delivery())

    def unknown_columns(self) -> Iterator[Mistake]:
        if self.reader.is_partial:
            return iter(())
        files = [(f.path, f.columns) for f in records.loaded_files(self._con, self._rules.name)]
        files += [(batch.name, batch.staged.columns) for batch in self._first.batches]
        columns = set(itertools.chain.from_iterable(own for _, own in files))
        example = next((path for path, own in reversed(files) if own), "")
        return naming.unknown_columns(self.reader.folder, self._rules, columns, example)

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
        con, rules = self._con, self._rules
        if self._rules_before is None:
            table.create(con, rules, rules.table, rules.named, rules.numbers)
            new = (
                "insert into sources (source, batch, oldest, rules, numbers) values (?, 0, 0, ?, ?)"
            )
            run(con, new, [rules.name, self._described, rules.wanted])
            return
        if self._has_new_rules:
            before = json.loads(self._rules_before)
            is_upgrade = before.get("method") != rules.describe()["method"]
            subject = (
                "this version of liftwatch refuses"
                if is_upgrade
                else "the changed settings do not fit"
            )
            leaving = [batch.id for batch in self._first.batches if batch.replaces]
            unfit = [
                each for each in rereading.reread(con, rules, before) if each[0].id not in leaving
            ]
            for file, why in unfit[:3]:
                yield (
                    ("sources", rules.name),
                    f"{subject} {file.path}, which is loaded already: {why} "
                    "Nothing was changed; `liftwatch withdraw` takes a file back.",
                )
            run(con, "update sources set rules = ? where source = ?", [self._described, rules.name])
        if self._has_new_rules or self._has_new_metrics:
            numbers.provide(con, rules)

    def load(self) -> None:
        con, rules = self._con, self._rules
        if self._has_due_rows:
            with transaction(con):
                table.release_due_rows(con, rules)
                numbers.provide(con, rules)
        if self._first.batches and self._rules_before:
            with transaction(con):
                table.purge(con, rules.name)
        for delivery in itertools.chain([self._first], self._later):
            self.rows += Loader(self.reader).load(delivery)
            self.files += len(delivery.batches)
            if (noted := [*delivery.noted, *self._refusals(delivery)]) or delivery.superseded:
                with transaction(con):
                    for file in delivery.superseded:
                        table.retire(con, file, "replaced")
                    records.save_files(con, rules.name, noted)
            if delivery.superseded:
                with transaction(con):
                    numbers.provide(con, rules)

    def _refusals(self, delivery: Delivery) -> Iterator[File]:
        """The records of refused files, where they have news."""
        if not delivery.refused:
            return
        source = self._rules.name
        known = {file.problem for file in records.file_stamps(self._con, source)}
        for name in sorted(delivery.refused, key=lambda name: delivery.ids.get(name, 0)):
            self.problems.append(problem := f"{name}: {delivery.refused[name]}")
            if name in delivery.ids and problem not in known:
                id = delivery.ids[name]
                yield File(id, source, name, "refused", [], 0, problem, self.reader.run)
