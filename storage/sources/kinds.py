"""The kinds of source. To add one, write a `Reader` (see contract.py) and give it a line here."""

from collections.abc import Callable
from typing import Any

from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.contract import Reader
from liftwatch.storage.sources.databases.reader import Database
from liftwatch.storage.sources.files import Files
from liftwatch.storage.sources.frames import Frame

KINDS: dict[type[Reader], Callable[[Source, Any], bool]] = {
    Frame: lambda source, handed: handed is not None,
    Database: lambda source, handed: bool(source.database),
    Files: lambda source, handed: bool(source.path),
}
"""Each with its test of a source's settings and of what was handed in. The first to pass reads."""


def kind_of(source: Source, handed: Any = None) -> type[Reader]:
    return next((kind for kind, reads in KINDS.items() if reads(source, handed)), Reader)
