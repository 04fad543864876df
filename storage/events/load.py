"""Loads a source's arrivals in one transaction.

Rows go from the staged files straight into the table, and are judged there. If a file then has to
be refused, or read with another spelling, the transaction is rolled back and tried again. So
clean files are read once, and thousands of them share one query.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain

import duckdb

from liftwatch.storage.database import Connection, run, scalar, transaction
from liftwatch.storage.events import set_aside, table
from liftwatch.storage.events.columns import text_column
from liftwatch.storage.events.returning import returning_units
from liftwatch.storage.events.rules import Rules, by_part
from liftwatch.storage.events.set_aside import Scanned
from liftwatch.storage.events.survey import clues_of, survey
from liftwatch.storage.formats import delimited, json_lines, scanning, spelling
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape, all_columns
from liftwatch.storage.formats.spelling import Spelling
from liftwatch.storage.formats.staging import Stager, find_columns
from liftwatch.storage.sources import records
from liftwatch.storage.sources.changes import Arrival, Changes, refuse
from liftwatch.storage.sources.records import File, Part, among

_SMALL = 50_000  # bytes
_NOT_THE_FILE = (duckdb.OutOfMemoryException, duckdb.InterruptException, duckdb.FatalException)


class _Again(Exception):
    def __init__(self, refusals: Mapping[int, Refused]) -> None:
        self.refusals = refusals


class Loader:
    def __init__(self, con: Connection, rules: Rules, stager: Stager, run: int) -> None:
        self._con, self._rules, self._stager, self._run = con, rules, stager, run
        self._spellings: dict[int, Spelling] = {}

    def load(self, changes: Changes) -> int:
        """Gives the rows read. Moves the arrivals that it refuses to `changes.refused`."""
        while changes.arrivals:
            try:
                with transaction(self._con):
                    return self._attempt(changes.arrivals)
            except _Again as again:
                refuse(changes, again.refusals)
            except _NOT_THE_FILE:
                raise
            except duckdb.Error:
                if not (damaged := self._damaged(changes.arrivals)):
                    raise
                refuse(changes, damaged)
        return 0

    def _attempt(self, arrivals: Sequence[Arrival]) -> int:
        con, rules = self._con, self._rules
        batch, first_part = table.next_batch(con, rules.name), records.next_id(con, "parts")
        kept, took_back = self._make_room(arrivals, batch)
        scanned = self._insert(arrivals, first_part, batch)
        fresh = [each.part for each in scanned]
        stored = survey(con, rules, fresh)
        parts: dict[int, list[Part]] = {arrival.id: [] for arrival in arrivals}
        for part in (*kept, *fresh):
            parts[part.file].append(part)

        refusals = set_aside.find_lines(con, rules, scanned, stored)
        respelled = self._settle_spellings(arrivals, parts, first_part, refusals)
        json_files = [arrival.id for arrival in arrivals if arrival.staged.shape.format == "json"]
        set_aside.list_stored_rows(con, rules, stored, json_files)
        judged = [part for part in (*kept, *fresh) if part.file not in respelled]
        refusals = set_aside.too_many(con, judged) | refusals
        if refusals or respelled:
            raise _Again(refusals)

        files = [self._record(arrival, parts[arrival.id]) for arrival in arrivals]
        records.save_parts(con, fresh)
        records.save_files(con, rules.name, files)
        if rules.needs_rows_setting:
            loaded = records.files_where(con, "source = ? and status = 'loaded'", rules.name)
            if refusals := returning_units(con, rules, loaded, first_part):
                raise _Again(refusals)
        if any(arrival.replaces for arrival in arrivals):
            records.doubt_duplicates(con, rules.name)
        if fresh or took_back:
            # Rows are compared on their files' columns, so a change of those reaches back.
            reshaped = any(
                arrival.earlier and arrival.earlier.rows
                and set(arrival.earlier.columns) != set(file.columns)
                for arrival, file in zip(arrivals, files, strict=True)
            )  # fmt: skip
            table.close_batch(con, rules.name, batch, start_over=reshaped)
        return sum(part.rows for part in fresh)

    def _make_room(self, arrivals: Sequence[Arrival], batch: int) -> tuple[list[Part], bool]:
        """Takes back what the arrivals stand for. Gives their files' other parts."""
        earlier = records.live_parts(self._con, [a.id for a in arrivals if a.earlier])
        replaced = {arrival.id for arrival in arrivals if arrival.replaces}
        gone = {part.id for part in earlier if part.provisional or part.file in replaced}
        table.take_back(self._con, self._rules.name, gone, batch)
        return [part for part in earlier if part.id not in gone], bool(gone)

    def _insert(self, arrivals: Sequence[Arrival], part_id: int, batch: int) -> list[Scanned]:
        con, rules = self._con, self._rules
        elsewhere = records.source_clues(con, rules.name)
        groups = _alike(arrivals)
        columns = [all_columns(shape, [piece for _, piece in pieces]) for shape, pieces in groups]
        table.add_text_columns(con, rules, chain.from_iterable(columns))
        scanned: list[Scanned] = []
        for shape, pieces in groups:
            group, likely = [], spelling.likely(rules.source, shape, elsewhere)
            for arrival, piece in pieces:
                spelled = self._spellings.setdefault(arrival.id, likely)
                digest = arrival.staged.digest
                part = Part(part_id, rules.name, arrival.id, digest, piece.provisional, *spelled)
                group.append(Scanned(part, shape, piece, []))
                part_id += 1
            self._insert_alike(shape, group, batch)
            misfits = delimited.take_misfits(con) if shape.format == "csv" else {}
            scanned += [s._replace(misfits=misfits.get(s.piece.path.name, [])) for s in group]
        return scanned

    def _insert_alike(self, shape: Shape, group: Sequence[Scanned], batch: int) -> None:
        con, rules, parts = self._con, self._rules, [each.part for each in group]
        line = "null::bigint"
        if not rules.source.time:
            before = among("file", {part.file for part in parts})
            last = f"select max(line) from {rules.table} where {before} and removed is null"
            line = f"{scalar(con, last) or 0} + row_number() over ()"
        scan = scanning.texts(shape, [each.piece for each in group])
        if len(group) > 10 and sum(each.piece.path.stat().st_size for each in group) < _SMALL * len(
            group
        ):
            # Parsing has a cost for each vector of rows, and a small file fills little of one.
            run(con, f"create temp table gathered as {scan}")
            scan = "from gathered"
        own = all_columns(shape, [each.piece for each in group])
        lacking = [f", null::varchar as {text_column(c)}" for c in rules.named if c not in own]
        texts = f"""
            select * exclude (piece), {parts[0].id} + piece as part, {line} as line,
                {by_part({part.id: part.file for part in parts}, "integer")} as file
                {"".join(lacking)}
            from ({scan})
        """
        parsed = rules.parse(texts, *spelling_by_part(parts))
        run(
            con,
            f"""insert into {rules.table} by name
            select *, if({rules.counts(own)}, {batch}, null) as added from ({parsed})""",
        )
        run(con, "drop table if exists temp.gathered")

    def _settle_spellings(
        self,
        arrivals: Sequence[Arrival],
        parts: Mapping[int, list[Part]],
        first_part: int,
        refusals: dict[int, Refused],
    ) -> set[int]:
        """Gives the files that were read with the wrong one. Adds the unsettled to `refusals`."""
        elsewhere = records.source_clues(self._con, self._rules.name)
        elsewhere.update(clue for own in parts.values() for part in own for clue in part.clues)
        respelled = set()
        for arrival in filter(lambda arrival: arrival.staged.pieces, arrivals):
            own, guess = parts[arrival.id], self._spellings[arrival.id]
            try:
                settled = spelling.settle(
                    self._rules.source, arrival.staged.shape, clues_of(own), elsewhere, guess
                )
                old = [part for part in own if part.id < first_part]
                if any(spelling.differs(part.spelling, settled, part.clues) for part in old):
                    self._start_over(arrival)
                    respelled.add(arrival.id)
            except Refused as refusal:
                refusals.setdefault(arrival.id, refusal)
                continue
            if settled != guess:
                self._spellings[arrival.id] = settled
                respelled.add(arrival.id)
        return respelled

    def _start_over(self, arrival: Arrival) -> None:
        """For a grown file whose new rows show that its earlier ones were misread."""
        whole = self._stager.stage(arrival.found, offsets=[arrival.staged.length])
        if not whole.continues(arrival.staged.bookmark):
            raise Refused("it changed while it was being read. A later run will load it.")
        find_columns(self._con, [whole])
        arrival.staged, arrival.replaces = whole, True

    def _record(self, arrival: Arrival, parts: Sequence[Part]) -> File:
        grown = arrival.earlier if not arrival.replaces else None
        columns = [*(grown.columns if grown else []), *arrival.staged.columns]
        return File(
            id=arrival.id,
            source=self._rules.name,
            path=arrival.found.name,
            status="loaded",
            columns=list(dict.fromkeys(columns)),
            rows=sum(part.rows for part in parts),
            problem=None,
            run=self._run,
            stamp=arrival.found.stamp,
            opened_with=self._rules.opened_with,
            bookmark=json.dumps(arrival.staged.bookmark),
        )

    def _damaged(self, arrivals: Sequence[Arrival]) -> dict[int, Refused]:
        """Reads each file alone, to find the ones that stopped the query."""
        damaged = {}
        for arrival in filter(lambda arrival: arrival.staged.pieces, arrivals):
            texts = scanning.texts(arrival.staged.shape, arrival.staged.pieces)
            try:
                with transaction(self._con):
                    run(self._con, f"select max(hash(columns(*))) from ({texts})")
                    if arrival.staged.shape.format == "csv":
                        delimited.take_misfits(self._con)
            except _NOT_THE_FILE:
                raise
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                cause = cause.replace(str(arrival.staged.pieces[0].path), arrival.found.name)
                damaged[arrival.id] = Refused(f"it is damaged ({cause}). Export it again.")
        return damaged


def spelling_by_part(parts: Sequence[Part]) -> tuple[str, str]:
    return (
        by_part({part.id: part.day_first for part in parts}, "boolean"),
        by_part({part.id: part.decimal_comma for part in parts}, "boolean"),
    )


def _alike(arrivals: Sequence[Arrival]) -> list[tuple[Shape, list[tuple[Arrival, Piece]]]]:
    """The pieces that one query can read. A file's last line always comes after its body."""
    # Files of JSON Lines go together whatever their fields, since a missing one is blank.
    shapes = [arrival.staged.shape for arrival in arrivals]
    merged = json_lines.merge([shape for shape in shapes if shape.format == "json"])
    groups: dict[tuple[bool, Shape], list[tuple[Arrival, Piece]]] = {}
    for arrival, shape in zip(arrivals, shapes, strict=True):
        for piece in arrival.staged.pieces:
            key = piece.serial, merged if shape.format == "json" else shape
            groups.setdefault(key, []).append((arrival, piece))
    return [(key[1], groups[key]) for key in sorted(groups, key=lambda key: not key[0])]
