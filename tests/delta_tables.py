"""Writes Delta tables, and the commits that deltalake can read but not write."""

import base64
import json
import string
import struct
import uuid
import zlib

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

_B85 = f"{string.digits}{string.ascii_uppercase}{string.ascii_lowercase}!#$%&()*+-;<=>?@^_`{{|}}~"
_Z85 = f"{string.digits}{string.ascii_letters}.-:+=^!/*?&<>()[]{{}}@%$#"


def append(folder, *users, options=None, **columns):
    rows = [
        {"user": f"u{user}", "arm": "AB"[user % 2], "at": "2026-03-01", "amount": 1.0} | columns
        for user in users
    ]
    write_deltalake(folder, pa.Table.from_pylist(rows), mode="append", **options or {})
    return DeltaTable(folder)


def actions(folder, kind):
    commits = sorted((folder / "_delta_log").glob("*.json"))
    lines = [json.loads(line) for commit in commits for line in commit.read_text().splitlines()]
    return [line[kind] for line in lines if kind in line]


def commit(folder, *actions):
    version = int(max((folder / "_delta_log").glob("*.json")).stem) + 1
    text = "".join(json.dumps(action) + "\n" for action in actions)
    (folder / "_delta_log" / f"{version:020}.json").write_text(text)


def delete_by_vector(folder, *rows):
    """Marks these rows, and no others, of the last file that was added."""
    # A 64-bit roaring bitmap with one bucket, which has one container: a sorted array.
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16)
    bitmap, name = header + struct.pack(f"<{len(rows)}H", *rows), uuid.uuid4()
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{name}.bin").write_bytes(framed)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": base64.b85encode(name.bytes)
        .decode()
        .translate(str.maketrans(_B85, _Z85)),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": len(rows),
    }
    add = actions(folder, "add")[-1]
    remove = {key: add[key] for key in ("path", "dataChange", "deletionVector") if key in add}
    commit(folder, {"remove": remove}, {"add": add | {"deletionVector": vector}})
