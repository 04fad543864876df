"""Tables and progress bars. Users' text is printed as text, never as markup or escapes."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+−<>]?\d|$|–$")


def plain(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns, with numbers set right. Nothing is cut or wrapped."""
    columns = []
    for name, *cells in zip(
        *([plain(cell) for cell in row] for row in (header, *rows)), strict=True
    ):
        width = max(map(len, (name, *cells)))
        align = str.rjust if all(map(_NUMBER.match, cells)) else str.ljust
        columns.append([align(cell, width) for cell in (name, "─" * width, *cells)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


@contextmanager
def progress(label: str) -> Iterator[Callable[[float, float], None]]:
    """Yields `report(done, total)`, which moves a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(plain(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
