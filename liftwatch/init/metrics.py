"""Guesses the metrics that a source can give."""

from collections.abc import Iterator

from liftwatch.init import columns as hints
from liftwatch.init.columns import Roles, best, slug, strength

Table = dict[str, object]


def metrics_of(roles: Roles, source: str | None) -> Iterator[tuple[str, Table]]:
    """By name, the likeliest first. `source` is None for the experiment's own."""
    if roles.count:
        if converters := best(roles.values, hints.SUCCESS):
            yield slug(converters.name), {"type": "conversion", "value": converters}
        squares = best(roles.values, "squares squared sq sumsq")
        if squares and (
            sums := best((c for c in roles.values if c is not squares), f"{hints.MONEY} sum")
        ):
            table: Table = {"type": "revenue", "value": sums, "squares": squares}
            yield slug(sums.name), table | {"converters": converters}
        return
    flags = [column for column in roles.values if column.kind == "flag"]
    numbers = [column for column in roles.values if column not in flags]
    money, kinds = best(numbers, hints.MONEY), _outcome_events(roles)
    converts: Table = {"type": "conversion", "source": source}
    for column in sorted(flags, key=lambda column: -strength(column.name, hints.SUCCESS)):
        yield slug(column.name), converts | {"value": column}
    for kind, where in kinds.items():
        yield slug(kind), converts | {"where": where}
    if (source or money) and not (flags or kinds):
        yield "converted", converts | {"value": None if source else money}
    for column in numbers:
        if column is money:
            where_paid = next(iter(kinds.values()), None)
            table = {"type": "revenue", "source": source, "value": column}
            yield slug(column.name), table | {"where": where_paid}
        elif strength(column.name, hints.QUANTITY):
            may_repeat = roles.unit and (source or not roles.profile.is_unique(roles.unit))
            table = {"type": "mean", "source": source, "value": column}
            yield slug(column.name), table | {"per": "unit" if may_repeat else None}


def _outcome_events(roles: Roles) -> dict[str, dict[str, str]]:
    """The `where` of each kind of event but the exposure, purchases first."""
    if not roles.event:
        return {}
    kinds = [kind for (kind,) in roles.profile.combinations(roles.event)]
    kinds.sort(key=lambda kind: -strength(kind, f"order {hints.SUCCESS}"))
    return {kind: {roles.event.name: kind} for kind in kinds if kind != roles.exposure_event}
