"""Finds how the rows of a table belong to the units: by the same ids, or through links."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from liftwatch.init import names
from liftwatch.init.columns import Chosen, among, frame, is_id, is_person, share, varying
from liftwatch.init.names import says, says_only, words
from liftwatch.storage.inspection.profiling import Column, Profile

LIKELY, SURE = 1, 2


@dataclass(frozen=True)
class Link:
    table: Profile
    unit: Column
    alias: Column


@dataclass(frozen=True)
class Route:
    column: Column
    through: Link | None
    certainty: int
    units: pl.Series
    """The exposed unit of each row, or null."""


def certainty(column: Column, table: Profile, other: Column, other_table: Profile) -> int:
    """That two columns hold the same kind of id: 0, LIKELY or SURE."""
    is_same_name = words(column.name) == words(other.name) and not says_only(other.name, "id key")
    if not (is_same_name or column.kind == "text" or is_id(column)):
        return 0
    own, known = column.distinct_ids, other.distinct_ids
    found = int(own.is_in(known.implode()).sum())
    if is_same_name:
        return SURE if found or table.is_sample or other_table.is_sample else 0
    if found < min(3, len(own)) or not found:
        return 0
    if "text" in (column.kind, other.kind) or not other.numbers.count():
        return SURE
    # Any two sets of small numbers overlap, so for those the names must agree.
    span = float(other.numbers.max() - other.numbers.min())  # type: ignore[operator, arg-type]
    if found / len(own) > 20 * len(known) / (span + 1):
        return SURE
    is_apart = table.column(other.name) or (
        column.key != other.key and other_table.column(column.name)
    )
    families = {_family(column), _family(other)} - {None}
    return 0 if is_apart or len(families) > 1 or "event" in families else LIKELY


def _family(column: Column) -> str | None:
    hints = {
        "event": f"{names.OCCASION} {names.BAD} order transaction payment",
        "session": names.SESSION,
        "anonymous": names.ANONYMOUS,
        "known": names.KNOWN,
        "group": names.GROUP,
    }
    return next((family for family, own in hints.items() if says(column.name, own)), None)


class Router:
    """Leads rows to the units in the column `unit` of `exposures`."""

    def __init__(
        self, exposures: Profile, unit: Column, tables: Sequence[Profile], chosen: Chosen
    ) -> None:
        self._exposures, self._unit, self._chosen = exposures, unit, chosen
        self._links = [link for table in tables for link in self._links_in(table)]

    def route(self, table: Profile, rows: pl.Series | None = None) -> Route | None:
        """The surest way for these `rows`; and of those, the one that loses the fewest."""
        routes = list(self._routes(table))

        def rank(route: Route) -> tuple[int, float]:
            units = route.units if rows is None else route.units.filter(rows)
            is_same_name = (
                route.column.key == (route.through.alias if route.through else self._unit).key
            )
            bonus = 0.005 * (route.through is None) + 0.002 * is_same_name
            # A second id of the same kind is someone else's, as of who referred the buyer.
            is_other = not is_same_name and not route.through and table.column(self._unit.name)
            return route.certainty - bool(is_other), share(units.is_not_null()) + bonus

        return max(routes, key=rank, default=None)

    def _routes(self, table: Profile) -> Iterator[Route]:
        known = self._unit.distinct_ids.implode()
        given = among(table, self._chosen.units)
        for column in table.columns:
            sure = self._direct(column, table)
            if given:
                sure = max(sure, LIKELY) if column in given else 0
            direct = column.ids.zip_with(column.ids.is_in(known), column.ids.clear(table.rows))
            if sure and (direct.count() or table.is_sample or self._exposures.is_sample):
                yield Route(column, None, sure, direct)
            for linked, link in self._links:
                is_pointless = link.table is table and column is not link.alias
                if not is_pointless and (found := certainty(column, table, link.alias, link.table)):
                    pairs = frame(alias=link.alias.ids, unit=link.unit.ids)
                    pairs = pairs.filter(pl.col("unit").is_in(known)).unique("alias")
                    units = column.ids.replace_strict(pairs["alias"], pairs["unit"], default=None)
                    units = units.cast(pl.String).fill_null(direct)
                    yield Route(column, link, min(linked, found), units)

    def _direct(self, column: Column, table: Profile) -> int:
        if table is self._exposures:
            return SURE if column is self._unit else 0
        return certainty(column, table, self._unit, self._exposures)

    def _links_in(self, table: Profile) -> Iterator[tuple[int, Link]]:
        """Each pair of a unit and another id that mostly belongs to one unit."""
        ids = [column for column in table.columns if is_id(column) or column is self._unit]
        for unit in ids:
            for alias in ids if (sure := self._direct(unit, table)) else []:
                most_shared = 0.6 if is_person(alias) else 0.05
                is_other = alias is unit or _is_someone_else(alias, unit)
                if not is_other and varying(unit.ids, alias.ids) <= most_shared:
                    yield sure, Link(table, unit, alias)


def _is_someone_else(one: Column, other: Column) -> bool:
    """Two ids of one kind in a row are of two people, as of a buyer and of who referred them."""
    if any(says(column.name, names.OTHER_PERSON) for column in (one, other)):
        return True
    rows = frame(one=one.ids, other=other.ids).filter(pl.col("one") != pl.col("other"))
    return one.kind == "text" and share(rows["one"].is_in(rows["other"].implode())) > 0.05
