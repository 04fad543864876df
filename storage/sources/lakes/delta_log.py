"""What a Delta table holds now, by its log.

deltalake reads only from disk: the log of a table in a bucket is copied there first. So one client
makes every request, with one set of credentials and time limits.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from liftwatch.storage.extras import missing_extra
from liftwatch.storage.formats.limits import Refused, Unavailable
from liftwatch.storage.sources.buckets.fetching import fetch
from liftwatch.storage.sources.lakes.kinds import DELTA_LOG
from liftwatch.storage.sources.listing import Found, is_url

_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",  # deltalake declares it on tables that have no such column
}
_VERSION = re.compile(rf"/{DELTA_LOG}/(\d{{20}})\.[^/]*$")
_CHECKPOINT = re.compile(
    r"/(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[^./]+)?\.(?:parquet|json)$"
)


class DataFile(NamedTuple):
    path: str
    """Within the table."""
    size: int
    partition: dict[str, Any]
    deleted: int
    """How many of its rows a deletion vector takes out."""
    digest: str
    """Changes whenever its rows would read otherwise."""


class Snapshot:
    def __init__(self, table: Found, scratch: Path) -> None:
        if remedy := missing_extra("deltalake", "delta"):
            raise Unavailable(f"a Delta table {remedy}")
        import pyarrow as pa
        from deltalake import DeltaTable

        self._found, self._scratch = table, scratch
        self._folder = scratch / "table" if is_url(table.path) else Path(table.path)
        self._copy(_since_checkpoint(table.records or ()))
        with _reading_log():
            self._table = DeltaTable(self._folder.as_uri())
            metadata = self._table.metadata()
            mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
            features = set(self._table.protocol().reader_features or ()) - _FEATURES
            if features := features | ({"column mapping by id"} if mapping == "id" else set()):
                raise Refused(_unread_feature(min(features)))
            self.id, self.is_mapped = str(metadata.id), mapping == "name"
            self.schema = pa.schema(self._table.schema().to_arrow())
            actions = pa.table(self._table.get_add_actions())
            layout = self._table.schema().to_json()
        needed = {"path", "size_bytes", "modification_time", "partition", "deletion_vector"}
        added = actions.select([name for name in actions.column_names if name in needed])
        in_order = sorted(
            added.to_pylist(), key=lambda add: (add["modification_time"], add["path"])
        )
        self.files = [_data_file(add, layout) for add in in_order]

    def kept_rows(self, file: DataFile) -> Any:
        """Of a file with deleted rows, a flag for each row up to the last deleted one at least."""
        kept = self._vectors.get(file.path)
        if kept is None or kept.false_count != file.deleted:
            raise Refused(f"the deletion vector of its file {file.path} does not fit its log.")
        return kept

    @cached_property
    def _vectors(self) -> dict[str, Any]:
        import pyarrow as pa

        self._copy([file for file in self._found.records or () if file.name.endswith(".bin")])
        with _reading_log():
            vectors, root = pa.table(self._table.deletion_vectors()), self._table.table_uri
        return {
            unquote(url.as_py()).removeprefix(unquote(root)).lstrip("/"): flags.values
            for url, flags in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
        }

    def _copy(self, records: Sequence[Found]) -> None:
        remote = [record for record in records if is_url(record.path)]
        for copy in fetch(remote, self._scratch)[0]:
            if copy.problem:
                raise Unavailable(copy.problem)
            place = self._folder / copy.name.removeprefix(f"{self._found.name}/")
            place.parent.mkdir(parents=True, exist_ok=True)
            Path(copy.path).rename(place)


def _since_checkpoint(records: Sequence[Found]) -> list[Found]:
    """The log from its last complete checkpoint on, which is all that tells the present."""
    pieces = Counter(
        (found[1], int(found[2] or 1)) for f in records if (found := _CHECKPOINT.search(f.name))
    )
    start = max((version for (version, of), n in pieces.items() if n >= of), default="")
    return [
        file
        for file in records
        for found in [_VERSION.search(file.name)]
        if (found and found[1] >= start and not file.name.endswith(".crc"))
        or f"/{DELTA_LOG}/_sidecars/" in file.name
    ]


def _data_file(add: dict[str, Any], layout: str) -> DataFile:
    path, vector = unquote(add["path"]), add.get("deletion_vector") or {}
    places = [add["path"], *(value for value in vector.values() if isinstance(value, str))]
    if re.match(r"/|\w+:/", path) or ".." in PurePosixPath(path).parts or "p" in places[1:]:
        raise Refused(_unread_feature("files outside its folder, as in a shallow clone"))
    digest = hashlib.sha256(repr((path, sorted(vector.items()), layout)).encode()).hexdigest()
    partition, deleted = add.get("partition") or {}, vector.get("cardinality", 0)
    return DataFile(path, add["size_bytes"], partition, deleted, digest[:32])


def _unread_feature(feature: str) -> str:
    return (
        f"it is a Delta table that uses {feature}, which is not read. Export the table to plain "
        "Parquet or to a table without that, and point `path` there."
    )


@contextmanager
def _reading_log() -> Iterator[None]:
    try:
        yield
    except Refused:
        raise
    except Exception as error:  # deltalake raises plain ones too
        cause = re.sub(r"\S*/(?=_delta_log)|\x1b\[\d+m", "", " ".join(str(error).split()))[:200]
        raise Refused(f"it is a Delta table whose log cannot be read ({cause}).") from None
