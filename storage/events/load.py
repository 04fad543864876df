"""Loads a source's batches in one transaction.

Rows go from the staged files straight into the table, and are judged there. If a file then has to
be refused, or has day and month the other way, the transaction is rolled back and tried
again. So clean files are read once, and thousands of them share one query.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import duckdb

from liftwatch.storage.database import run, scalar, transaction
from liftwatch.storage.events import naming, numbers, set_aside, table
from liftwatch.storage.events.columns import is_ignored, text_column
from liftwatch.storage.events.erased import emptied
from liftwatch.storage.events.returning import returning_units
from liftwatch.storage.events.rules import by_part
from liftwatch.storage.events.set_aside import Scanned
from liftwatch.storage.formats import delimited, json_lines, scanning, spelling
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape, all_columns
from liftwatch.storage.formats.staging import Staged
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Batch, Delivery, Reader
from liftwatch.storage.sources.records import File, Part, among, clues_of

Partition = tuple[tuple[str, str], ...]

_SMALL = 1000  # lines
_NOT_THE_FILE = (duckdb.OutOfMemoryException, duckdb.InterruptException, duckdb.FatalException)


class _Again(Exception):
    def __init__(self, refusals: Mapping[int, Refused]) -> None:
        self.refusals = refusals


class Loader:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._con, self._rules = reader, reader.con, reader.rules
        self._day_first: dict[int, bool] = {}

    def load(self, delivery: Delivery) -> int:
        """Gives the rows read. Moves the batches that it refuses to `delivery.refused`."""
        for batch in delivery.batches:
            batch.staged = self._without_ignored(batch.staged)
        if delivery.batches:
            stored = table.stored_columns(self._con, self._rules)
            delivery.refuse(naming.misfitting_files(self._rules, delivery.batches, stored))
        while delivery.batches:
            try:
                with transaction(self._con):
                    return self._attempt(delivery.batches)
            except _Again as again:
                delivery.refuse(again.refusals)
            except _NOT_THE_FILE:
                raise
            except duckdb.Error:
                if not (damaged := self._damaged(delivery.batches)):
                    raise
                delivery.refuse(damaged)
        return 0

    def _without_ignored(self, staged: Staged) -> Staged:
        """A column without a name is not read."""
        source = self._rules.source
        if not source.ignore:
            return staged
        names = tuple("" if is_ignored(source, name) else name for name in staged.shape.names)

        def kept(partition: Partition) -> Partition:
            return tuple(pair for pair in partition if not is_ignored(source, pair[0]))

        return replace(
            staged,
            shape=staged.shape._replace(names=names),
            pieces=[piece._replace(partition=kept(piece.partition)) for piece in staged.pieces],
            partition=kept(staged.partition),
        )

    def _attempt(self, batches: Sequence[Batch]) -> int:
        con, rules = self._con, self._rules
        first_part = records.next_id(con, "parts")
        cached = table.stored_columns(con, rules, "number")
        kept, took_back = self._make_room(batches)
        elsewhere = records.source_clues(con, rules.name)
        scanned = self._insert(batches, first_part, cached, elsewhere)
        fresh = [each.part for each in scanned]
        stored = table.survey(con, rules, fresh)
        parts: dict[int, list[Part]] = {batch.id: [] for batch in batches}
        for part in (*kept, *fresh):
            parts[part.file].append(part)

        refusals = set_aside.find_lines(con, rules, scanned, stored)
        if self._misread_dates(batches, parts, first_part, elsewhere, refusals):
            raise _Again(refusals)
        files = [self._record(batch, parts[batch.id]) for batch in batches]
        records.save_parts(con, fresh)
        records.save_files(con, rules.name, files)
        self._reader.commit()
        numbers.survey(con, rules, stored, cached)
        reread = numbers.settle(con, rules, stored) - set(stored)
        set_aside.list_rows(con, rules, stored, files)
        if rules.values:
            set_aside.list_values(con, rules, {*stored, *reread})
        if refusals := set_aside.unfit(con, rules, [*kept, *fresh]) | refusals:
            raise _Again(refusals)
        if rules.needs_rows_setting:
            loaded = records.loaded_files(con, rules.name)
            if refusals := returning_units(con, rules, loaded, first_part):
                raise _Again(refusals)
        if any(batch.replaces for batch in batches):
            records.doubt_duplicates(con, rules.name)
        if fresh or took_back:
            # Rows are compared on their files' columns, so a change of those reaches back.
            reshaped = any(
                batch.earlier and batch.earlier.rows
                and set(batch.earlier.columns) != set(file.columns)
                for batch, file in zip(batches, files, strict=True)
            )  # fmt: skip
            table.close_batch(con, rules.name, start_over=reshaped or bool(reread))
        return sum(part.rows for part in fresh)

    def _make_room(self, batches: Sequence[Batch]) -> tuple[list[Part], bool]:
        """Takes back what the batches stand for. Gives their files' other parts."""
        earlier = records.live_parts(self._con, [b.id for b in batches if b.earlier])
        replaced = {batch.id for batch in batches if batch.replaces}
        gone = {part.id for part in earlier if part.provisional or part.file in replaced}
        gone.update(part for batch in batches for part in batch.retires)
        table.take_back(self._con, self._rules.name, gone)
        return [part for part in earlier if part.id not in gone], bool(gone)

    def _insert(
        self, batches: Sequence[Batch], part_id: int, cached: Sequence[str], elsewhere: set[str]
    ) -> list[Scanned]:
        con, rules = self._con, self._rules
        groups = _alike(batches)
        texts = [p for shape, own in groups if shape.format in ("csv", "json") for _, p in own]
        likely = spelling.day_first(rules.source, scanning.sampled_clues(texts), elsewhere)
        columns = [all_columns(shape, [piece for _, piece in pieces]) for shape, pieces in groups]
        table.add_text_columns(con, rules, chain.from_iterable(columns))
        scanned: list[Scanned] = []
        for shape, pieces in groups:
            group = []
            for batch, piece in pieces:
                day_first = self._day_first.setdefault(batch.id, likely)
                digest = piece.digest or batch.staged.digest
                part = Part(part_id, rules.name, batch.id, digest, piece.provisional, day_first)
                group.append(Scanned(part, shape, piece, []))
                part_id += 1
            self._insert_alike(shape, group, cached)
            misfits = delimited.take_misfits(con) if shape.format == "csv" else {}
            scanned += [s._replace(misfits=misfits.get(s.piece.path.name, [])) for s in group]
        return scanned

    def _insert_alike(self, shape: Shape, group: Sequence[Scanned], cached: Sequence[str]) -> None:
        con, rules, parts = self._con, self._rules, [each.part for each in group]
        line = "null::bigint"
        if not rules.source.time:
            before = among("file", {part.file for part in parts})
            last = f"select max(line) from {rules.table} where {before} and removed is null"
            line = f"{scalar(con, last) or 0} + row_number() over ()"
        scan = scanning.texts(shape, [each.piece for each in group])
        if len(group) > 10 and sum(each.piece.lines for each in group) < _SMALL * len(group):
            # Parsing has a cost for each vector of rows, and a small file fills little of one.
            run(con, f"create temp table gathered as {scan}")
            scan = "from gathered"
        own = all_columns(shape, [each.piece for each in group])
        needed = dict.fromkeys([*rules.required.values(), *cached])
        lacking = [f", null::varchar as {text_column(c)}" for c in needed if c not in own]
        texts = f"""
            select * exclude (piece), {parts[0].id} + piece as part, {line} as line,
                {by_part({part.id: part.file for part in parts}, "integer")} as file
                {"".join(lacking)}
            from ({scan})
        """
        day_first = by_part({part.id: part.day_first for part in parts}, "boolean")
        parsed = rules.parse(texts, day_first, cached, str(shape.typed))
        parsed = emptied(con, rules, parsed, [*own, *needed], cached)
        added = table.next_batch(con, rules.name)
        run(
            con,
            f"""insert into {rules.table} by name
            select *, if({rules.counts(own)}, {added}, null) as added from ({parsed})""",
        )
        run(con, "drop table if exists temp.gathered")

    def _misread_dates(
        self,
        batches: Sequence[Batch],
        parts: Mapping[int, list[Part]],
        first_part: int,
        elsewhere: set[str],
        refusals: dict[int, Refused],
    ) -> bool:
        """Whether a file had day and month the wrong way. Adds the unsettled to `refusals`."""
        elsewhere.update(clue for own in parts.values() for part in own for clue in part.clues)
        found = False
        for batch in filter(lambda batch: batch.staged.pieces, batches):
            own = parts[batch.id]
            try:
                settled = spelling.day_first(self._rules.source, clues_of(own), elsewhere)
                wrong = [p for p in own if p.day_first != settled and "day or month" in p.clues]
                if any(part.id < first_part for part in wrong):
                    batch.staged = self._without_ignored(self._reader.read_whole(batch))
                    batch.replaces = True
            except Refused as refusal:
                refusals.setdefault(batch.id, refusal)
                continue
            self._day_first[batch.id] = settled
            found = found or bool(wrong)
        return found

    def _record(self, batch: Batch, parts: Sequence[Part]) -> File:
        grown = batch.earlier if not batch.replaces else None
        columns = [*(grown.columns if grown else []), *batch.staged.columns]
        return File(
            id=batch.id,
            source=self._rules.name,
            path=batch.name,
            status="loaded",
            columns=list(dict.fromkeys(columns)),
            rows=sum(part.rows for part in parts),
            problem=None,
            run=self._reader.run,
            stamp=batch.cursor,
            opened_with=self._rules.opened_with,
            bookmark=json.dumps(batch.staged.bookmark),
            is_western=batch.staged.is_western,
        )

    def _damaged(self, batches: Sequence[Batch]) -> dict[int, Refused]:
        """Reads each file alone, to find the ones that stopped the query."""
        damaged = {}
        for batch in filter(lambda batch: batch.staged.pieces, batches):
            texts = scanning.texts(batch.staged.shape, batch.staged.pieces)
            try:
                with transaction(self._con):
                    run(self._con, f"select max(hash(columns(*))) from ({texts})")
                    if batch.staged.shape.format == "csv":
                        delimited.take_misfits(self._con)
            except _NOT_THE_FILE:
                raise
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                cause = cause.replace(str(batch.staged.pieces[0].path), batch.name)
                damaged[batch.id] = Refused(f"it is damaged ({cause}). Export it again.")
        return damaged


def _alike(batches: Sequence[Batch]) -> list[tuple[Shape, list[tuple[Batch, Piece]]]]:
    """The pieces that one query can read. A file's last line always comes after its body."""
    # Files of JSON Lines go together whatever their fields, since a missing one is blank.
    shapes = [batch.staged.shape for batch in batches]
    merged = json_lines.merge([shape for shape in shapes if shape.format == "json"])
    groups: dict[tuple[bool, Shape], list[tuple[Batch, Piece]]] = {}
    for batch, shape in zip(batches, shapes, strict=True):
        for piece in batch.staged.pieces:
            key = piece.serial, merged if shape.format == "json" else shape
            groups.setdefault(key, []).append((batch, piece))
    return [(key[1], groups[key]) for key in sorted(groups, key=lambda key: not key[0])]
