"""What a kind of source does: it delivers batches of rows, each with the cursor that it reached.

A batch's rows and its cursor commit together, as one row of `files`. The next run finds the cursor
there, so a reader keeps no state of its own. `kinds.py` lists the kinds.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liftwatch.storage.database import Connection
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged
from liftwatch.storage.sources.records import File


@dataclass
class Batch:
    """Rows that are loaded whole or not at all."""

    id: int
    name: str
    """Shown as its `path` in `files`."""
    cursor: str
    """Stored as its `stamp`: any text by which the reader can tell what is new next time."""
    staged: Staged
    earlier: File | None = None
    """The loaded batch whose id it keeps."""
    replaces: bool = False
    """Whether its rows stand for the earlier one's, or follow them."""
    retires: Collection[int] = ()
    """Parts of the earlier one that are taken back, while the rest stay."""


@dataclass
class Delivery:
    batches: list[Batch] = field(default_factory=list)
    refused: dict[str, Refused] = field(default_factory=dict)
    """By name. Loading adds the batches that it refuses."""
    ids: dict[str, int] = field(default_factory=dict)
    """By name, the id under which `files` is to list a refusal. Others are only reported."""
    noted: list[File] = field(default_factory=list)
    """Records that come without rows, as of duplicates and of files that have moved."""
    superseded: list[File] = field(default_factory=list)
    """Loaded batches to take back."""

    def refuse(self, refusals: Mapping[int, Refused]) -> None:
        self.refused |= {b.name: refusals[b.id] for b in self.batches if b.id in refusals}
        self.batches = [batch for batch in self.batches if batch.id not in refusals]


@dataclass
class Reader:
    """Reads one source for one run. This one finds nothing, which suits a rerun."""

    con: Connection
    folder: Path
    rules: Rules
    run: int
    handed: Any = None
    """What a program has handed in to be read."""
    reread: bool = False
    """Whether the user has asked to have all of it read again."""
    has_news: bool = field(default=False, init=False)
    size: int = field(default=0, init=False)
    """About how many bytes there are to read, for the progress bar."""
    is_partial: bool = field(default=False, init=False)
    """Whether rows that it has not delivered yet may have further columns."""

    def __post_init__(self) -> None:
        self.look()

    def look(self) -> None:
        """Sets `has_news` and `size`. Every run calls it, so it should be cheap."""

    def deliveries(self, scratch: Path, ids: Iterator[int]) -> Iterator[Delivery]:
        """Each is loaded before the next is asked for. `ids` are free ones for new batches."""
        yield from ()

    def read_whole(self, batch: Batch) -> Staged:
        """For a batch that follows earlier rows, and shows that their dates were misread."""
        raise Refused("its dates contradict the earlier ones. Set the source's `time_format`.")

    def commit(self) -> None:
        """Called in the transaction that loads a delivery, to store what a cursor cannot hold."""

    def finish(self) -> None:
        """Called last in every run, with or without news."""
