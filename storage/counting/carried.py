"""What one count leaves for the next, so that this need not start over."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from liftwatch.analysis.decision.tally import Counts, Tally
from liftwatch.storage.counting.arrays import Integers
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.looks import Looks
from liftwatch.storage.counting.sums.bins import Bins
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.counting.sums.levels import Stretch
from liftwatch.storage.counting.sums.parts import Largest
from liftwatch.storage.counting.sums.running import Sums


@dataclass(frozen=True)
class Carried:
    batches: Mapping[str, int]
    """That each source had reached."""
    clock: Clock
    since: int | None
    marks: Looks
    """The closed looks that a count can start from."""
    sums: Mapping[str, Sums]
    """By metric, at those."""
    stretches: Mapping[str, Stretch]
    """By metric, the last."""
    tally: Tally
    parts: Tally
    largest: Mapping[str, Largest]

    def packed(self) -> bytes:
        plain = pickle.dumps(self, pickle.HIGHEST_PROTOCOL)
        return len(plain).to_bytes(8) + bytes(pa.compress(plain, "lz4", asbytes=True))


def worth_keeping(looks: Integers) -> Integers:
    """Of closed looks: all the latest, and ever fewer of the older.

    So starting from the nearest redoes at most a quarter more looks than are needed.
    """
    age = looks.max(initial=0) - looks
    spacing = 1 << np.log2(np.maximum(age // 4, 1)).astype(np.int64)
    return np.flatnonzero((looks % spacing == 0) & (looks > 0))


def unpacked(packed: bytes) -> Carried | None:
    """None if it is of no use, as after an upgrade. The experiment is then counted afresh."""
    try:
        plain = pa.decompress(packed[8:], int.from_bytes(packed[:8]), "lz4", asbytes=True)
        carried: Carried = _Unpickler(io.BytesIO(plain)).load()
    except (pickle.UnpicklingError, ImportError, AttributeError, TypeError):
        return None
    return carried


class _Unpickler(pickle.Unpickler):
    """Makes only these types and numpy's arrays, so that a store can carry no code."""

    _OWN = (Carried, Clock, Looks, Sums, Decimals, Bins, Stretch, Counts, Largest)
    _OF_NUMPY = ("dtype", "ndarray", "_frombuffer", "_reconstruct")

    def find_class(self, module: str, name: str) -> Any:
        is_own = any((module, name) == (own.__module__, own.__name__) for own in self._OWN)
        is_numpys = module in ("numpy", "numpy._core.numeric", "numpy._core.multiarray")
        if not (is_own or (is_numpys and name in self._OF_NUMPY)):
            raise pickle.UnpicklingError(f"{module}.{name}")
        return super().find_class(module, name)
