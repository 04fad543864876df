"""Whose an outcome is: the unit with its id or, through links, the unit of that alias."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.storage.counting.arrays import Hashes, Integers, is_first, look_up
from liftwatch.storage.counting.by_unit.reasons import Reason
from liftwatch.storage.counting.by_unit.units import Units
from liftwatch.storage.counting.reading import columns
from liftwatch.storage.counting.reading.events import Events
from liftwatch.storage.counting.reading.identity import NO_ID
from liftwatch.storage.counting.reading.rows import shares_ids
from liftwatch.storage.settings.definition import Definition


class Owners(NamedTuple):
    """The ids under which enrolled units have outcomes, in the order of their numbers."""

    number: NDArray[np.int32]
    key: Hashes
    unit: Integers | None = None
    """None where they are the units' own."""
    contested: int = 0
    """Aliases of several enrolled units."""

    def find(self, numbers: NDArray[Any]) -> tuple[Integers, Integers]:
        """The positions of those that have a unit, and those units."""
        found = np.flatnonzero(np.isin(numbers, self.number, kind="table"))
        at = self.number.searchsorted(numbers[found])
        return found, at if self.unit is None else self.unit[at]

    def find_alike(self, keys: Hashes, units: Units) -> tuple[Integers, Integers]:
        """Likewise for ids that only look like theirs. Of several, the first to enrol has it."""
        alike, _ = look_up(np.unique(keys), self.key)
        unit = alike if self.unit is None else self.unit[alike]
        order = np.lexsort((units.cell[unit], units.place[unit], self.key[alike]))
        found, at = look_up(self.key[alike][order], keys)
        return found, unit[order][at]


def owners_of(
    definition: Definition, units: Units, events: Mapping[str, Events], outcomes: Events
) -> Owners:
    """For the ids of `outcomes`. `events` hold the links."""
    own = Owners(units.names.index, units.key)
    if not (through := outcomes.rows.source.through):
        return own
    links = events[through]
    assert links.aliases
    rows = links.once("links", lambda: _distinct_links(links))
    found, unit = own.find(links.ids.number[rows])
    alias, key = links.aliases.number[rows[found]], links.aliases.key[rows[found]]
    contested = int((np.unique(alias, return_counts=True)[1] > 1).sum())

    # A unit that was exposed when logged in needs no link to itself.
    may_be_units = outcomes.ids.key[~outcomes.columns[columns.is_number(outcomes.rows)]]
    if shares_ids(outcomes.rows.source, definition.exposures):
        may_be_units = outcomes.ids.key
    itself, _ = look_up(np.unique(may_be_units), units.key)
    unit, alias = np.append(unit, itself), np.append(alias, own.number[itself])
    key = np.append(key, own.key[itself])
    # Between units that enrolled at one instant a hash decides, which knows nothing of the arms.
    order = np.lexsort((units.cell[unit], units.key[unit], units.place[unit], alias))
    chosen = order[is_first(alias[order])]
    return Owners(alias[chosen], key[chosen], unit[chosen], contested)


def _distinct_links(links: Events) -> Integers:
    assert links.aliases
    unit, alias = links.ids.number, links.aliases.number
    rows = np.flatnonzero((unit != NO_ID) & (alias != NO_ID) & (links.repeat <= Reason.TWIN))
    return rows[np.unique(unit[rows].astype(np.int64) << 32 | alias[rows], return_index=True)[1]]
