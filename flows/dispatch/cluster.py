"""A Dask cluster whose workers see the project at the same path."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from liftwatch.analysis.errors import UsageError

log = logging.getLogger("liftwatch")

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Dask's client, or None if the steps are to run here: slow results are better than none."""
    if not find_spec("distributed"):
        raise UsageError(
            "[dask] in the project file needs the extra: pip install '.[dask]' in liftwatch's clone"
        )
    from distributed import Client

    with ExitStack() as stack:
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (OSError, ValueError) as error:
            log.warning(
                "The Dask cluster at %s cannot be used, so this run works alone: %s", address, error
            )
            client = None
        yield client
