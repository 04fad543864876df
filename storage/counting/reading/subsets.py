"""Narrows the sources to all the rows of some units, so that an update does not read the history.

Units are given by a relation of their `key` values. Where sources are linked it holds the keys of
their aliases too, marked as `Rows.node` says, and those of every unit that shares one.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from liftwatch.storage.counting.clock import MICROSECOND, Clock
from liftwatch.storage.counting.reading.columns import is_number
from liftwatch.storage.counting.reading.rows import Rows, Sources, as_alias, place_of, shares_ids
from liftwatch.storage.counting.reading.workspace import Relation, Workspace
from liftwatch.storage.database import literal
from liftwatch.storage.events.columns import id_key, matches, text_column
from liftwatch.storage.settings.definition import Definition

_MOST_HOPS = 16


def mostly_new(space: Workspace, sources: Sources, seen: Mapping[str, int]) -> bool:
    """Whether starting over is cheaper than reading the touched units three times."""
    changed = sum(space.size(_changed(rows, seen[name])) for name, rows in sources.items())
    return 3 * changed > sum(space.size(rows.table) for rows in sources.values())


def touched_keys(sources: Sources, seen: Mapping[str, int]) -> Iterator[str]:
    """Queries for the units that a row added or removed since `seen` can have changed."""
    for name, rows in sources.items():
        changed = _changed(rows, seen[name])
        yield f"select {rows.node} as key from {changed}"
        if (id := rows.source.id) and rows.batch > seen[name]:
            rivals = f"{rows.table} semi join {changed} using ({text_column(id)})"
            yield f"select {rows.node} as key from {rivals}"


def active_keys(since: Iterable[tuple[Definition, Sources, int, Clock]]) -> Iterator[str]:
    """For the units that enrol, act or see a second arm from a place on, or whose window closes."""
    tests: dict[Rows, dict[str, int]] = {}
    for definition, sources, place, clock in since:
        for name, test, start in _recent(definition, place, clock):
            own = tests.setdefault(sources[name], {})
            own[test] = min(start, own.get(test, start))
    for rows, starts in tests.items():
        column = place_of(rows.source)
        any_of = " or ".join(f"({column} >= {start} and {test})" for test, start in starts.items())
        # Comparing the bare column lets DuckDB skip whole row groups.
        first = min(starts.values())
        bare = f"time >= make_timestamp({first})" if rows.source.time else f"file >= {first >> 32}"
        yield f"select {rows.node} as key from {rows.table} where {bare} and ({any_of})"


def narrowed(space: Workspace, sources: Sources, keys: Iterable[str]) -> Sources:
    """All their rows if the links reach too far to follow."""
    every = " union all ".join(dict.fromkeys(keys))
    found = _with_linked(space, sources, space.table(f"select distinct key from ({every})"))
    return (
        {name: _fetch(space, rows, found) for name, rows in sources.items()} if found else sources
    )


def with_shares(space: Workspace, sources: Sources, count: int) -> Sources:
    """Gives each row one of `count` shares. The units that links connect have the same."""
    homes = "(select 0::ubigint as node, 0 as share where false)"
    if links := _links(space, sources):
        for share in range(count):
            free = f"select distinct unit as key from {links} anti join {homes} on unit = node"
            found = _with_linked(
                space, sources, space.table(f"{free} where key % {count} = {share}")
            )
            found = found or f"({free} union select alias from {links})"
            new = f"select distinct key, {share} from {found} anti join {homes} on key = node"
            homes = space.table(f"from {homes} union all {new}")

    def share_of(node: str) -> str:
        linked = f"(select share from {homes} where node = {node})" if links else "null"
        return f"coalesce({linked}, {node} % {count})"

    return {name: replace(rows, share=share_of(rows.node)) for name, rows in sources.items()}


def _recent(definition: Definition, place: int, clock: Clock) -> Iterator[tuple[str, str, int]]:
    """Each source with a test for its rows, and the place from which they matter."""
    experiment, (_, end) = definition.experiment, definition.span
    longest = experiment.wait_of() // MICROSECOND

    def until(source: str, lag: int) -> str:
        if not end or definition.sources[source].id:  # a late row may revise an early one
            return "true"
        return f"time <= {literal(end)}::timestamp + to_microseconds({lag})"

    own = f"{matches(experiment.where)} and {until(experiment.source, 0)}"
    yield experiment.source, own, place
    for name, wait in definition.waits.items():
        if wait and (closed := clock.closes_until(definition, name)) > place:
            yield experiment.source, f"{own} and epoch_us(time) <= {closed - wait}", place - wait
    for name, source in definition.sources.items():
        if definition.exposures.time and source.time:
            for metric in experiment.metrics_of(name).values():
                yield name, f"{matches(metric.where)} and {until(name, longest)}", place


def _fetch(space: Workspace, rows: Rows, keys: Relation) -> Rows:
    wanted = f"key in (select {rows.node} from {keys})"
    # Asked for whole rows at once, DuckDB would read most of the other columns too.
    found = space.table(f"select row from {rows.table} where {wanted}")
    own = space.table(f"from {rows.table} where row in (from {found})")
    if not rows.source.id:
        return replace(rows, table=own)
    # A row may have lost to one with the same id under another unit.
    rivals = f"from {rows.table} semi join {own} using ({text_column(rows.source.id)})"
    both = space.table(f"from {own} union all {rivals} where not {wanted}")
    return replace(rows, table=both, wanted=wanted)


def _links(space: Workspace, sources: Sources) -> Relation | None:
    """The `unit` and the `alias` of every link that has been there; also of an id to itself."""
    each = [
        f"""select key as unit, {as_alias(id_key(alias))} as alias from {links.table}
        where {alias} is not null and {text_column(links.source.unit or "")} is not null"""
        for name in sorted(
            {rows.source.through for rows in sources.values() if rows.source.through}
        )
        for links in [sources[name]]
        for alias in [text_column(links.source.alias or "")]
    ]
    for rows in (rows for rows in sources.values() if rows.source.through):
        exposures = [other.source for other in sources.values() if other.source.arm]
        is_own = any(shares_ids(rows.source, other) for other in exposures)
        each.append(
            f"select key, {rows.node} from {rows.table} where {is_own} or not {is_number(rows)}"
        )
    return space.table(" union all ".join(each)) if each else None


def _with_linked(space: Workspace, sources: Sources, keys: Relation) -> Relation | None:
    if not (links := _links(space, sources)):
        return keys
    for _ in range(_MOST_HOPS):
        wider = space.table(
            f"""
            from {keys}
            union select alias from {links} semi join {keys} on unit = key
            union select unit from {links} semi join {keys} on alias = key
            """
        )
        if space.size(wider) == space.size(keys):
            return wider
        keys = wider
    return None


def _changed(rows: Rows, since: int) -> Relation:
    """In two parts, as DuckDB skips row groups only for a plain test."""
    return f"""(
        from {rows.table} where added > {since}
        union all from {rows.table} where removed > {since} and added <= {since}
    )"""
