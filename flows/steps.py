"""How a step of a run is carried out, and when it is tried again.

A step is a function that returns or raises. It is tried again only for an error that `is_passing`.
"""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from liftwatch.storage.database import is_passing

log = logging.getLogger("liftwatch")

T = TypeVar("T")
Progress = Callable[[float, float], None]

RETRY_SECONDS: Sequence[float] = (1, 5, 20)


class RunStep(Protocol):
    """`directly`, or `orchestration.tasks.as_task`.

    `problems` names what failed although `work` returned, as a refused file does.
    """

    def __call__(
        self, name: str, work: Callable[[], T], problems: Callable[[T], list[str] | None] = ...
    ) -> T: ...


def directly(name: str, work: Callable[[], T], problems: object = None) -> T:
    for seconds in RETRY_SECONDS:
        try:
            return work()
        except Exception as error:
            if not is_passing(error):
                raise
            log.warning("%s: %s. Trying again in %g s.", name, error, seconds)
        time.sleep(seconds)
    return work()
