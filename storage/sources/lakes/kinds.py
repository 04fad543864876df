"""Tells a table from a folder of loose files, by names alone."""

import re
from collections.abc import Callable, Iterable

DELTA = "a Delta"
DELTA_LOG = "_delta_log"
# A table may keep a second kind's records as a copy, so the likelier original comes first.
_RECORDS = {
    "a Hudi": (".hoodie", r".*"),
    "a Paimon": ("snapshot", r"snapshot-\d+"),
    "a Lance": ("_versions", r".*\.manifest"),
    DELTA: (DELTA_LOG, r".*"),
    "an Iceberg": ("metadata", r".*\.metadata\.json.*|snap-\d+-.*\.avro|.*-m\d+\.avro"),
}
RECORD_FOLDERS = {folder for folder, _ in _RECORDS.values()}
_BY_PATH = re.compile(r"/(?:(ducklake-[^/]*\.parquet$)|(?:delete_)?delta_\d{7}_\d{7}(?:_\d{4})?/)")


def by_records(names_in: Callable[[str], Iterable[str]]) -> str | None:
    """The kind of table that a folder is, from the names in each of its subfolders."""
    for kind, (folder, record) in _RECORDS.items():
        if any(re.fullmatch(record, name) for name in names_in(folder)):
            return kind
    return None


def by_path(path: str) -> str | None:
    """The kinds that keep their records in a database, from the path of a data file."""
    found = _BY_PATH.search(path)
    return found and ("a DuckLake" if found[1] else "a transactional Hive")


def is_delta_record(path: str) -> bool:
    return bool(re.search(rf"/{DELTA_LOG}/|/deletion_vector_[^/]*\.bin$", path))


def refusal(kind: str) -> str:
    remedy = (
        "Name the table's own folder in `path`, to have it read through its log."
        if kind == DELTA
        else "Export the table to plain Parquet or CSV, and point `path` there."
    )
    danger = "whose files may hold rows that were since changed or deleted"
    return f"it is {kind} table, {danger}. {remedy}"
