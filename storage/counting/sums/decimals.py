"""Arrays of exact decimal numbers.

A second order or a refund takes a unit's old value out of the sums again. In floating point that
would leave the rounding of every outlier behind, and make the result depend on the batches. So
amounts are held as digits in base 100,000, which add and multiply as 64-bit integers. Prices need
two digits and counts one, and only those are held.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Flags, Hashes, Integers

BASE = 100_000
_PLACES = 3
"""Digits after the point in a stored number: 15 decimal ones."""


@dataclass(frozen=True)
class Decimals:
    digits: Integers
    """Along the first axis, the least significant first. They may be of any size until `tidy`."""
    lowest: int = 0
    """The power of the base that the first digit stands for."""

    @classmethod
    def whole(cls, numbers: NDArray[Any]) -> Self:
        return cls(numbers.astype(np.int64, copy=False)[None])

    @classmethod
    def of(cls, number: float) -> "Decimals":
        """One number, as it is printed."""
        scaled = round(Decimal(repr(float(number))).scaleb(5 * _PLACES))
        digits = [abs(scaled) // BASE**power % BASE for power in range(len(str(scaled)) // 5 + 1)]
        return cls(np.array(digits)[:, None] * (-1 if scaled < 0 else 1), -_PLACES).tidy()

    @classmethod
    def from_words(cls, words: Integers) -> "Decimals":
        """From stored numbers, shaped (rows, 2) as the halves of 128-bit integers."""
        low, high = words.T
        rough = (high + (low < 0)) * 2.0**64 + low
        whole = (rough / BASE**_PLACES).round().astype(np.int64)
        rest = low - whole * BASE**_PLACES  # both wrap around, and the difference is small
        nothing = np.zeros_like(rest)
        return cls(np.stack([rest, *[nothing] * (_PLACES - 1), whole]), -_PLACES).tidy()

    @classmethod
    def joined(cls, parts: Sequence["Decimals"], axis: int = -1) -> "Decimals":
        """`axis` counts from the end."""
        if len(parts) == 1:
            return parts[0]
        digits, lowest = _aligned(parts)
        return cls(np.concatenate(digits, axis), lowest)

    def map(self, linear: Callable[[Integers], Integers]) -> "Decimals":
        """For what works on each digit alike, as selecting and summing do."""
        return Decimals(linear(self.digits), self.lowest)

    def take(self, index: Any, axis: int = -1) -> "Decimals":
        return Decimals(self.digits.take(index, axis), self.lowest)

    def __add__(self, other: "Decimals") -> "Decimals":
        (one, two), lowest = _aligned([self, other])
        return Decimals(one + two, lowest)

    def times(self, factor: int) -> "Decimals":
        return self if factor == 1 else Decimals(self.digits * factor, self.lowest)

    def __mul__(self, other: "Decimals") -> "Decimals":
        """Both must be tidy. A hundred million products can be summed before the next `tidy`."""
        count = len(other.digits)
        product = np.zeros((len(self.digits) + count - 1, *self.digits.shape[1:]), np.int64)
        for power, digit in enumerate(self.digits):
            product[power : power + count] += digit * other.digits
        return Decimals(product, self.lowest + other.lowest)

    def unless(self, replaced: Flags, other: "Decimals") -> "Decimals":
        (one, two), lowest = _aligned([self, other])
        return Decimals(np.where(replaced, two, one), lowest)

    def tidy(self) -> "Decimals":
        """With digits that are under the base and have their number's sign, and no spare ones."""
        digits = self.digits
        least, most = digits.min(initial=0), digits.max(initial=0)
        if least < 0:
            sign = np.where(_carried(digits)[-1] < 0, -1, 1)
            digits = _carried(digits * sign) * sign
        elif most >= BASE:
            digits = _carried(digits)
        if len(digits) == 1:
            return Decimals(digits, self.lowest)
        used = np.flatnonzero(digits.reshape(len(digits), -1).any(1)).tolist()
        if not used:
            return Decimals(digits[:1])
        return Decimals(digits[used[0] : used[-1] + 1], self.lowest + used[0])

    def floats(self) -> Floats:
        """It must be tidy. With up to five decimals and ten places before them, the nearest."""
        fine, coarse = np.zeros((2, *self.digits.shape[1:]))
        for power, digit in enumerate(self.digits, start=self.lowest):
            if power < -1:
                fine += digit / float(BASE**-power)
            else:
                coarse += digit * float(BASE ** (power + 1))
        return np.asarray(coarse / BASE + fine)

    def hashes(self) -> Hashes:
        """The same however many spare digits there are."""
        found = np.zeros(self.digits.shape[1:], np.uint64)
        for power, digit in enumerate(self.digits, start=self.lowest + _PLACES):
            found += digit.view(np.uint64) * np.uint64(BASE**power % (2**64 - 59))
        return found


def _carried(digits: Integers) -> Integers:
    """All from 0 to under the base; but the last has the sign."""
    found, carry = [], np.zeros_like(digits[0])
    for digit in digits[:-1]:
        total = digit + carry
        carry = total // BASE
        found.append(total - carry * BASE)
    top = digits[-1] + carry
    while np.abs(top).max(initial=0) >= BASE:
        carry = top // BASE
        found.append(top - carry * BASE)
        top = carry
    return np.stack([*found, top])


def _aligned(parts: Sequence[Decimals]) -> tuple[list[Integers], int]:
    lowest = min(part.lowest for part in parts)
    count = max(part.lowest + len(part.digits) for part in parts) - lowest
    found = []
    for part in parts:
        digits, start = part.digits, part.lowest - lowest
        if len(digits) < count:
            digits = np.zeros((count, *digits.shape[1:]), np.int64)
            digits[start : start + len(part.digits)] = part.digits
        found.append(digits)
    return found, lowest
