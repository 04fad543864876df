"""What a warehouse may unload that cannot be read. Each is refused with the option that helps."""

import re
from collections.abc import Collection

from liftwatch.storage.formats.delimited import count_named
from liftwatch.storage.formats.limits import Refused

_FORMATS = {
    rb"Obj\x01": "Avro",
    rb"ORC[\x00-\x08\x0b\x0e-\x1f]|ORC[\t\n\r][\x00-\x08]": "ORC",
    rb"ARROW1\0": "Arrow",
    rb"SEQ[\x01-\x06]": "a Hadoop sequence file",
    rb"\x04\x22\x4d\x18": "packed with LZ4",
    rb"\xff\x06\0\0sNaPpY": "packed with Snappy",
    rb"\x89LZO\0": "packed with LZO",
}
_FOREIGN = re.compile(b"|".join(b"(%b)" % start for start in _FORMATS))
_MANIFEST = re.compile(
    rb'\s*\{\s*"entries"\s*:\s*\[\s*\{\s*"url"'  # Redshift's
    rb"|(s3a?|gs|az)://[^\s,;|]+\n"  # Athena's and Hive's
)
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*"
_VALUE = rf"{_TIME}|-?\d[\d.,/:-]*|[0-9a-f-]{{32,36}}"


def check_start(head: bytes) -> None:
    if found := _FOREIGN.match(head):
        raise Refused(
            f"it is {[*_FORMATS.values()][(found.lastindex or 1) - 1]}, which is not read. "
            "Export it as Parquet, or as CSV or JSON, plain or with gzip or zstd."
        )
    if _MANIFEST.match(head):
        raise Refused(
            "it is a manifest, which lists files and has no rows. Point `path` at the folder "
            "that holds those files, or at a glob that leaves the manifest out."
        )


def check_header(header: bytes, names: Collection[str], named: Collection[str]) -> None:
    """Where no column is named yet, only a time shows that the first row is no header."""
    if count_named(names, named):
        return
    is_hive_text = b"\x01" in header
    if is_hive_text or any(re.fullmatch(_VALUE if named else _TIME, name) for name in names):
        raise Refused(
            "it has no header: its first row holds values, not the names of columns. Unload it "
            "with HEADER (Redshift), HEADER = TRUE (Snowflake) or header = true (BigQuery), or "
            "as Parquet or JSON (Athena)."
        )
