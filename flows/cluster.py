"""Runs the experiments' steps on a Dask cluster whose workers see the project at the same path."""

import logging
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from liftwatch.analysis.errors import UsageError
from liftwatch.flows.updating import Update, update_experiment

log = logging.getLogger("liftwatch")

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def connect(address: str) -> Any:
    from distributed import Client

    return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]


def submit(client: Any, folder: Path, name: str, rebuild: bool) -> Any:
    """Not `pure`, or Dask would answer with an earlier run's result."""
    return client.submit(update_experiment, folder, name, rebuild, pure=False)


def reachable(address: str) -> bool:
    """If not, the steps are to run here: slow results are better than none."""
    if not find_spec("prefect_dask"):
        raise UsageError(
            "[dask] in the project file needs the extra: pip install '.[dask]' in liftwatch's clone"
        )
    try:
        with connect(address) as client:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError) as error:
        log.warning(
            "The Dask cluster at %s cannot be used, so this run works alone: %s", address, error
        )
        return False
    return True


def update_on(address: str, folder: Path, names: Sequence[str], rebuild: bool) -> Iterator[Update]:
    """For a run that no Prefect API tracks."""
    with connect(address) as client:
        futures = [submit(client, folder, name, rebuild) for name in names]
        for name, future in zip(names, futures, strict=True):
            try:
                yield future.result()
            except Exception as error:
                yield lost(name, error)


def lost(name: str, error: Exception) -> Update:
    """For a step that never reported back, as when its worker died."""
    return Update(name, problem=f"its step was lost: {type(error).__name__}: {error}")
