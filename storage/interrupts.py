"""Passes Ctrl-C, which only the main thread hears, on to the queries of other threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from threading import Lock
from typing import TypeVar

from duckdb import DuckDBPyConnection

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class _Work:
    connections: set[DuckDBPyConnection] = field(default_factory=set)
    lock: Lock = field(default_factory=Lock)
    abandoned: bool = False


_work: ContextVar[_Work] = ContextVar("work")


def in_threads(step: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """`map`, in threads that stop with their caller."""
    with ThreadPoolExecutor(threads) as pool, stopping_together():
        contexts = [copy_context() for _ in items]
        yield from pool.map(lambda context, item: context.run(step, item), contexts, items)


def in_a_thread(work: Callable[[], R]) -> R:
    """For a user's query: within a join that yields no row, DuckDB never looks for signals."""
    [result] = in_threads(lambda _: work(), [None], threads=1)
    return result


@contextmanager
def stopping_together() -> Iterator[None]:
    """If the block is cut short, so is each thread that queries in a copy of its context."""
    token = _work.set(work := _Work())
    try:
        yield
    except BaseException:
        work.abandoned = True
        while work.connections:  # again and again: DuckDB forgets an interrupt between queries
            with work.lock:
                for con in work.connections:
                    con.interrupt()
            time.sleep(0.005)
        raise
    finally:
        _work.reset(token)


@contextmanager
def interruptible(con: DuckDBPyConnection) -> Iterator[None]:
    """Ctrl-C leaves the block as a KeyboardInterrupt, in whichever thread it runs."""
    work = _work.get(_Work())
    try:
        with work.lock:
            work.connections.add(con)
        if work.abandoned:
            raise KeyboardInterrupt
        yield
    except Exception as error:
        if work.abandoned or str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
            raise KeyboardInterrupt from None
        raise
    finally:
        with work.lock:
            work.connections.discard(con)
