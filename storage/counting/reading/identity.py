"""Gives each id a number, which is the same in all the sources of one reading."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftwatch.storage.counting.arrays import Hashes, is_first
from liftwatch.storage.counting.reading.workspace import is_valid, joined, take, to_numpy

NO_ID = -1


@dataclass(frozen=True)
class Names:
    """Some of `texts`, which are only copied when they must be."""

    texts: pa.ChunkedArray
    index: NDArray[Any]

    def take(self, chosen: NDArray[Any]) -> pa.Array:
        return take(self.texts, self.index[chosen])

    def __reduce__(self) -> tuple[Any, ...]:
        own = pa.chunked_array([take(self.texts, self.index)])
        return Names, (own, np.arange(len(self.index), dtype=np.int32))


def number_ids(keys: Hashes, texts: pa.ChunkedArray) -> tuple[NDArray[np.int32], Hashes]:
    """For each row, the position of the first that has its text, or `NO_ID`.

    Also gives, in order, the keys that different texts may share, as ids do that look alike.
    """
    # Sorting the keys' leading bits with the positions brings together all that can be equal.
    bits = np.uint64(len(keys).bit_length())
    last_bits, number = (np.uint64(1) << bits) - np.uint64(1), np.arange(len(keys), dtype=np.int32)
    packed = keys & ~last_bits
    packed |= number.view(np.uint32)
    packed.sort()
    again = np.flatnonzero(packed[1:] ^ packed[:-1] <= last_bits)
    heads = np.maximum.accumulate(again * is_first(again - np.arange(len(again))))
    later = (packed[again + 1] & last_bits).view(np.int64)
    number[later] = packed[heads] & last_bits
    del packed

    has_id = joined(texts, is_valid)
    later = later[has_id[later]]
    later.sort()
    same = pc.equal(take(texts, later), take(texts, number[later]))
    odd = later[~(to_numpy(same, bool) & is_valid(same))]
    codes = to_numpy(take(texts, odd).dictionary_encode().indices, np.int32)
    number[odd] = odd[np.unique(codes, return_index=True)[1][codes]]
    number[~has_id] = NO_ID
    return number, np.unique(keys[odd])
