"""Columns that stand in a file's path, as in `variant=new/part-1.parquet`."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from urllib.parse import unquote

from liftwatch.storage.events.columns import column_key

Partition = dict[str, str]

_FOLDER = re.compile(r"(?:^|(?<=/))(\w[\w .-]*)=([^/]*)/")


def partition_of(name: str) -> Partition:
    """The values by column. Hive's word for no value is blank."""
    return {
        column_key(column): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for column, value in (_FOLDER.findall(name) if "=" in name else [])
    }


def name_columns(name: str, wanted: Collection[str] = ("_file", "_folder")) -> Partition:
    """The file's name without its extensions, and its folder's, for a source that names them."""
    path = PurePosixPath(name)
    found = {"_file": path.name.partition(".")[0], "_folder": path.parent.name}
    return {column: value for column, value in found.items() if column in wanted}


def are_apart(one: str, other: str, named: Collection[str]) -> bool:
    """Whether two paths give a column different values, so that equal files hold other rows."""
    own, its = (partition_of(name) | name_columns(name, named) for name in (one, other))
    return any(its.get(column, value) != value for column, value in own.items())
