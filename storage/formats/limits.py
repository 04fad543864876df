"""What a file may hold, and the error for one that cannot be taken."""

from liftwatch.analysis.errors import LiftwatchError

MB = 1 << 20
LINE_BYTES = 2 * MB
COLUMNS = 1000
UNPACKED_RATIO = 200
UNPACKED_FREE = 256 * MB  # up to here any ratio goes
WORKBOOK_BYTES = 2048 * MB
WORKBOOK_CELLS = 50_000_000


class Refused(LiftwatchError):
    """A file cannot be loaded as it is. The message gives cause and remedy, but not the file."""


class Unavailable(Refused):
    """The fault is not in the file's content, so the next run may well load it."""


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_FREE, UNPACKED_RATIO * packed):
        raise Refused(
            f"it unpacks to over {UNPACKED_FREE // MB} MB and over {UNPACKED_RATIO} times its "
            "size, which is the limit. If it is real data, unpack it first."
        )


def check_columns(count: int) -> None:
    if count > COLUMNS:
        raise Refused(
            f"it brings the source over {COLUMNS:,} columns, which is the limit. "
            "Export fewer columns."
        )
