"""Further processes on this machine, for many experiments or several samplers.

Their work is mostly small steps of Python, which threads could not share.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from liftwatch.flows.dispatch.imports import defer_unused

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")

_MOST = 4


class Processes(ExitStack):
    """Each does one piece of work. All end with the block, or with the run if that is killed."""

    def __init__(self, module: str) -> None:
        """They load that `module` while they wait for their work."""
        super().__init__()
        self._module = module
        self.idle: list[subprocess.Popen[bytes]] = []

    def start_for(self, parts: int) -> None:
        """As many as there are cores for, where the caller takes one of the `parts` itself."""
        wanted = min(os.cpu_count() or 1, _MOST, parts) - 1
        command = [sys.executable, "-P", "-m", __name__, self._module]
        found_here = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        with suppress(OSError):  # the run does the work itself then
            while len(self.idle) < wanted:
                process = subprocess.Popen(
                    command, env=os.environ | found_here, stderr=subprocess.DEVNULL, **pipes
                )
                self.idle.append(self.enter_context(process))
                self.callback(process.kill)

    def share(self, work: Callable[[Sequence[T]], dict[K, V]], items: Sequence[T]) -> dict[K, V]:
        """The caller does the first part, and that of any process that fails."""
        own, *parts = in_parts(items, 1 + len(self.idle))
        sent = [self._submit(work, part) for part in parts]
        found = work(own)
        for part, future in zip(parts, sent, strict=True):
            found |= work(part) if future.exception() else future.result()
        return found

    def _submit(self, work: Callable[..., Any], *arguments: object) -> Future[Any]:
        process, waiter = self.idle.pop(), ThreadPoolExecutor(1)
        assert process.stdin and process.stdout
        with suppress(OSError):  # if it has died, so says the answer
            os.write(process.stdin.fileno(), f"{pickle.dumps((work, arguments)).hex()}\n".encode())
        answer = waiter.submit(pickle.load, process.stdout)
        waiter.shutdown(wait=False)
        return answer


def in_parts(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Neighbours stay together, since they tend to have work in common."""
    count = max(1, min(len(items), most))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def _serve() -> None:
    asked = SimpleQueue[bytes]()

    def listen() -> None:
        asked.put(sys.stdin.buffer.readline())
        sys.stdin.buffer.read()
        os._exit(1)  # the run is gone, and the next one needs the store

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(100_000)
    Thread(target=listen, daemon=True).start()
    defer_unused()
    import_module(sys.argv[1])
    work, arguments = pickle.loads(bytes.fromhex(asked.get().decode()))
    pickle.dump(work(*arguments), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
