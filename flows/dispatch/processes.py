"""Further processes on this machine, for a run with many experiments.

Their work is mostly small steps of Python, which threads could not share.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import Any

from liftwatch.flows.dispatch.imports import defer_unused

_EXPERIMENTS_EACH, _MOST = 8, 4


class Processes(ExitStack):
    """Each does one piece of work. All end with the block, or with the run if that is killed."""

    def __init__(self) -> None:
        super().__init__()
        self.idle: list[subprocess.Popen[bytes]] = []

    def start_for(self, experiments: int) -> None:
        """Called early, so that they have loaded the libraries by the time there is work."""
        wanted = min(os.cpu_count() or 1, _MOST, experiments // _EXPERIMENTS_EACH) - 1
        command = [sys.executable, "-P", "-m", __name__]
        found_here = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        with suppress(OSError):  # the run does the work itself then
            while len(self.idle) < wanted:
                process = subprocess.Popen(
                    command, env=os.environ | found_here, stderr=subprocess.DEVNULL, **pipes
                )
                self.idle.append(self.enter_context(process))
                self.callback(process.kill)

    def submit(self, work: Callable[..., Any], *arguments: object) -> Future[Any]:
        process, waiter = self.idle.pop(), ThreadPoolExecutor(1)
        assert process.stdin and process.stdout
        with suppress(OSError):  # if it has died, so says the answer
            os.write(process.stdin.fileno(), f"{pickle.dumps((work, arguments)).hex()}\n".encode())
        answer = waiter.submit(pickle.load, process.stdout)
        waiter.shutdown(wait=False)
        return answer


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
    import_module("liftwatch.flows.look")
    work, arguments = pickle.loads(bytes.fromhex(asked.get().decode()))
    pickle.dump(work(*arguments), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
