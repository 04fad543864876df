"""JSON Lines. Each path to a value is a column, with dots between its keys."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.formats.limits import COLUMNS, LINE_BYTES, Refused
from liftwatch.storage.formats.shape import Piece, Shape, path_list, tidy_name

_DEEPEST = 20  # below this, an object is kept as its JSON text


def is_json(head: bytes, file_name: str) -> bool:
    if re.match(rb"\s*\{\s*\n\s*\"", head):
        raise Refused(
            "its JSON is spread over lines. Save it as JSON Lines, one object a line, or as one "
            "array of objects."
        )
    by_name = re.search(r"\.(jsonl|ndjson|json)(\.(gz|zip|zst|bz2|xz))?$", file_name.lower())
    return bool(by_name or re.match(rb'\s*\{\s*("|$)', head))


def find_fields(con: Connection, pieces: Sequence[Piece]) -> list[dict[str, str]]:
    """For each piece, the name of each field by its pointer. Gives up just past the limit."""
    fields: list[dict[str, str]] = [{} for _ in pieces]
    valued: set[str] = set()
    structures = f"""
        select structure, list(distinct file_index) from (
            select json_structure(json)::varchar as structure, file_index
            from {_reader(pieces)} where starts_with(json, '{{')
        )
        group by structure order by length(structure) desc, structure
    """
    for structure, indices in run(con, structures):
        if wanting := [fields[index] for index in indices if len(fields[index]) <= COLUMNS]:
            try:
                leaves = list(_leaves(json.loads(structure), "", ""))
            except RecursionError:
                continue
            valued.update(pointer for pointer, _, kind in leaves if kind != "NULL")
            for found in wanting:
                found.update((pointer, name) for pointer, name, _ in leaves if name)
    for found in fields:
        # A null where other rows have an object is no column of its own.
        for parent in {pointer.rpartition("/")[0] for pointer in found} - valued:
            found.pop(parent, None)
    return fields


def shape_of(fields: Mapping[str, str]) -> Shape:
    return Shape("json", True, "", tuple(fields.values()), tuple(fields))


def merge(shapes: Sequence[Shape]) -> Shape:
    return shape_of({p: n for s in shapes for p, n in zip(s.places, s.names, strict=True)})


def scan(shape: Shape, pieces: Sequence[Piece]) -> tuple[str, list[str]]:
    """A relation over `pieces`, and the SQL of each column in it."""
    pointers = [literal(pointer) for pointer in shape.places]
    relation = f"""(
        select file_index, json,
            json_extract_string(json, [{", ".join(pointers) or "'/'"}]) as found
        from {_reader(pieces)}
    )"""
    return relation, [
        f"""if(suffix(found[{place}], '.0') and json_type(json, {pointer}) = 'DOUBLE',
            found[{place}][:-3], found[{place}])"""
        for place, pointer in enumerate(pointers, start=1)
    ]


def _reader(pieces: Sequence[Piece]) -> str:
    """A line that is not JSON comes as NULL."""
    return f"""
        read_json_objects({path_list(pieces)}, format = 'newline_delimited', ignore_errors = true,
            compression = 'uncompressed', maximum_object_size = {2 * LINE_BYTES})
    """


def _leaves(structure: dict[str, Any], pointer: str, name: str) -> Iterator[tuple[str, str, Any]]:
    for key, value in structure.items():
        inner = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if "\0" in key:
            continue
        if isinstance(value, dict) and inner.count("/") < _DEEPEST:
            yield from _leaves(value, inner, f"{name}{tidy_name(key)}.")
        else:
            yield inner, name + tidy_name(key), value
