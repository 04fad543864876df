"""Copies objects to disk, many at once, in portions that bound the disk that it takes."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import accumulate
from pathlib import Path
from threading import Event

from liftwatch.storage.formats.limits import MB, Unavailable
from liftwatch.storage.sources.buckets.client import Bucket, Outage, root_of
from liftwatch.storage.sources.listing import Found, is_url

PORTION_BYTES = 256 * MB
PORTION_OBJECTS = 5000
_AT_ONCE = 16
_OUTAGES = 3  # fewer may be the faults of single objects


def portion_of(sizes: Sequence[int]) -> int:
    """How many of the first to take at a time: at least one, however large."""
    return max(1, sum(total <= PORTION_BYTES for total in accumulate(sizes[:PORTION_OBJECTS])))


def fetch(files: Sequence[Found], scratch: Path) -> tuple[list[Found], bool]:
    """Each object with the `path` of its copy, or with a `problem`. Other files stay as they are.

    Also tells whether it gave up. The list then ends with the first object that the outage hit, so
    that the rest keep their order for a later run.
    """
    wanted = [file for file in files if is_url(file.path) and not file.problem]
    if not wanted:
        return list(files), False
    folder, stop, bucket_at = Path(tempfile.mkdtemp(dir=scratch)), Event(), cache(Bucket)
    outages: list[Outage] = []

    def copy(index: int, file: Found) -> Found | None:
        try:
            if not stop.is_set():
                bucket_at(root_of(file.path)).download(file, folder / str(index), stop)
                return file._replace(path=str(folder / str(index)))
        except Outage as outage:
            outages.append(outage)
            if len(outages) >= _OUTAGES:
                stop.set()
            return file._replace(problem=str(outage)) if not stop.is_set() else None
        except Unavailable as failure:
            return file._replace(problem=str(failure))
        return None

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            copies = {wanted[0].name: copy(0, wanted[0])}  # the rest share its client
            rest = pool.map(copy, range(1, len(wanted)), wanted[1:])
            copies.update(zip((file.name for file in wanted[1:]), rest, strict=True))
        finally:
            stop.set()
    fetched: list[Found] = []
    for file in files:
        result = copies.get(file.name, file)
        if result is None or (len(outages) >= _OUTAGES and result.problem and not file.problem):
            return [*fetched, file._replace(problem=str(outages[0]))], True
        fetched.append(result)
    return fetched, False
