"""A JSON array of objects as JSON Lines, without holding it in memory."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain

from liftwatch.storage.formats.limits import LINE_BYTES, MB, Refused

_START = re.compile(rb"\s*\[\s*(\{|\]|$)")
# Arrays may follow each other, as where a writer appends one for each batch.
_OPENING = r"\[\s*(?:\]\s*\[\s*)*+"
_BEFORE_FIRST = re.compile(rf"\s*{_OPENING}")
_BETWEEN = re.compile(rf"\s*(?:,\s*|\]\s*{_OPENING})")
_END = re.compile(r"\s*\]\s*(?:\[\s*\]\s*)*")


def as_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """One line for each element, spelled as it was. Other text passes as it is."""
    first = next(chunks, b"")
    whole = chain([first], chunks)
    return _elements(codecs.iterdecode(whole, "utf_8")) if _START.match(first) else whole


def _elements(texts: Iterator[str]) -> Iterator[bytes]:
    decode, gap, rest, done = json.JSONDecoder().raw_decode, _BEFORE_FIRST, "", 0
    for text in texts:
        text, at, lines = rest + text, 0, []
        while before := gap.match(text, at):
            try:
                _, end = decode(text, before.end())
            except ValueError:
                break  # the next chunk may complete it
            if end == len(text):
                break
            lines.append(text[before.end() : end].replace("\n", " ").replace("\r", " "))
            at, gap = end, _BETWEEN
        rest, done = text[at:], done + len(lines)
        if lines:
            yield "\n".join([*lines, ""]).encode()
        if len(rest) > LINE_BYTES:
            raise Refused(
                f"element {done + 1:,} of its JSON array is damaged, or longer than "
                f"{LINE_BYTES // MB} MB, which is the limit."
            )
    if not _END.fullmatch(rest if done else rest.lstrip()[1:]):
        raise Refused(
            f"its JSON array is cut short or damaged after {done:,} elements. If it is still "
            "being written, a later run will load it."
        )
