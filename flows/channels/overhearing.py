"""While a thread sends an alert, mutes its logging and notes the HTTP answers that it gets.

Libraries log whole addresses, and Apprise tells only whether it failed. Neither has a setting for
this, so two hooks stand for as long as some thread is sending. Other threads pass through them.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

answers: ContextVar[list[Any]] = ContextVar("answers")
"""For each request made with `requests`, its response or its exception."""

_lock, _hooks, _senders = Lock(), ExitStack(), list[None]()


class RateLimited(Exception):
    """Keeps Apprise from sending the rest, or sleeping on its own, when told to slow down."""


@contextmanager
def overheard() -> Iterator[None]:
    token = answers.set([])
    with _lock:
        if not _senders:
            _hooks.enter_context(_muting())
            _hooks.enter_context(_noting_answers())
        _senders.append(None)
    try:
        yield
    finally:
        answers.reset(token)
        with _lock:
            _senders.pop()
            if not _senders:
                _hooks.close()


@contextmanager
def _muting() -> Iterator[None]:
    """Unlike a filter, a record factory covers every library's logger."""
    make_record = logging.getLogRecordFactory()

    def muted(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if answers.get(None) is not None:
            record.msg, record.args, record.exc_info = "", (), None
            record.levelno = logging.NOTSET - 1  # below what any handler takes
        return record

    logging.setLogRecordFactory(muted)
    yield
    logging.setLogRecordFactory(make_record)


@contextmanager
def _noting_answers() -> Iterator[None]:
    from requests.adapters import HTTPAdapter

    send = HTTPAdapter.send

    def noted(*args: Any, **kwargs: Any) -> Any:
        if (heard := answers.get(None)) is None:
            return send(*args, **kwargs)
        try:
            heard.append(response := send(*args, **kwargs))
        except Exception as error:
            heard.append(error)
            raise
        if response.status_code == 429:
            raise RateLimited
        return response

    HTTPAdapter.send = noted  # type: ignore[method-assign]
    yield
    HTTPAdapter.send = send  # type: ignore[method-assign]
