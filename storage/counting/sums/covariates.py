"""What was known of each unit before its exposure, and its sums for variance reduction.

A metric's covariates are its `history` terms; without a window also the time of enrolment, alone
and times each of those; and the experiment's `covariates`, each beside a flag for a blank.

These sums are floating point. Each look's gain is summed on its own, and is the same in any
batching, so the running sums are too.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

from liftwatch.storage.counting.clock import HOUR, MICROSECOND, Clock
from liftwatch.storage.counting.looks import Looks
from liftwatch.storage.counting.outcomes import Outcomes
from liftwatch.storage.counting.relations import Relation, table
from liftwatch.storage.counting.units import Units
from liftwatch.storage.database import Connection, literal, scalar
from liftwatch.storage.settings.definition import Definition

_NO_GAINS = """select '' as metric, 0 as look, 0 as arm, 0 as stratum, []::double[] as sums
    where false"""


class Layout(NamedTuple):
    """SQL for each covariate of a metric, over `history_N`, `covariate_N` and `day`."""

    terms: list[str]
    values: int

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.terms)), 2))


def layouts(definition: Definition) -> dict[str, Layout]:
    """For the metrics that have any covariate."""
    experiment, found = definition.experiment, {}
    if not experiment.adjust or definition.exposures.count:
        return {}
    for name, values in experiment.values.items():
        terms = (
            [f"history_{n}" for n in range(len(values) + 1)] if definition.exposures.time else []
        )
        if terms and not experiment.wait_of(name):
            terms += [*(f"day * {term}" for term in terms), "day"]
        for n in range(len(experiment.covariates)):
            terms += [f"coalesce(covariate_{n}, 0)", f"(covariate_{n} is null)::double"]
        if terms and not values[0].up_to_quantile:
            found[name] = Layout(terms, len(values))
    return found


def history_of(definition: Definition, outcomes: Outcomes) -> Relation:
    """The outcomes from the `history` before each unit's exposure."""
    span = definition.experiment.history // MICROSECOND if layouts(definition) else -1
    return f"""(
        from {outcomes.matched} where reason = 'before_exposure' and latest >= place - {span}
    )"""


def sum_covariates(
    con: Connection,
    definition: Definition,
    outcomes: Outcomes,
    units: Units,
    looks: Looks,
    changes: Relation,
    clock: Clock,
    base_look: int,
) -> Relation | None:
    """What each `look` adds to a `metric`, `arm` and `stratum`, as the list `sums`.

    It holds each covariate's sum, then that of each of the layout's `pairs`, then each value's
    with each covariate. Most units have no history, and so need only their time.
    """
    if not (wanted := layouts(definition)):
        return None
    history = history_of(definition, outcomes)
    has_traits = bool(
        definition.experiment.covariates or scalar(con, f"select exists (from {history})")
    )
    traits = table(con, "traits", _traits(definition, units, history)) if has_traits else None
    day = f"(place - {clock.first_hour or 0}) / {24 * HOUR} as day"
    names = list(definition.experiment.metrics)
    parts = [
        f"select {literal(name)} as metric, * from ({part}) where look > {base_look}"
        for name, layout in wanted.items()
        for part in _gains(
            definition, name, names.index(name), layout, looks, changes, traits, day, clock
        )
    ]
    return table(con, "new_covariates", " union all by name ".join([_NO_GAINS, *parts]))


def _traits(definition: Definition, units: Units, history: Relation) -> str:
    """The units that have a history or covariates, with each metric's `history_M_N`."""
    experiment, columns = definition.experiment, []
    names = list(experiment.metrics)
    for number, values in enumerate(experiment.values.values()):
        for n, value in enumerate(values):
            adds = " ".join(
                f"when {names.index(term.metric)} then {term.sign} * "
                + ("1" if term.counts_rows or value.is_flag else "amount")
                for term in value.terms
            )
            most = 1 if value.is_flag else value.cap if isinstance(value.cap, float) else "null"
            total = f"coalesce(sum(case metric {adds} end), 0)::varchar::double"
            columns.append(f"least({total}, {most}::double) as history_{number}_{n}")
        first = names.index(values[0].terms[0].metric)
        columns.append(
            f"ln(1 + count(*) filter (metric = {first})) as history_{number}_{len(values)}"
        )
    found = f"""(
        select unit_hash, unit, arm, stratum, place, {", ".join(columns)}
        from {history} group by all
    )"""
    if not experiment.covariates:
        return f"from {found}"
    return f"""
        select units.*, history.* exclude (unit_hash, unit, arm, stratum, place)
        from {units.enrolled} as units left join {found} as history using (unit_hash, unit)
    """


def _gains(
    definition: Definition,
    name: str,
    number: int,
    layout: Layout,
    looks: Looks,
    changes: Relation,
    traits: Relation | None,
    day: str,
    clock: Clock,
) -> Iterator[str]:
    """Queries for `look`, `arm`, `stratum` and `sums`, which add up to the metric's gains."""
    covariates = [[term] for term in layout.terms]
    alone = covariates + [[layout.terms[i], layout.terms[j]] for i, j in layout.pairs]
    with_values = [[f"change_{n}", term] for n in range(layout.values) for term in layout.terms]

    def sums(rows: Relation, wanted: dict[tuple[str, ...], str]) -> str:
        each = ", ".join(wanted.get(tuple(factors), "0") for factors in alone + with_values)
        return f"""
            select look, arm, stratum, [{each}]::double[] as sums
            from {rows} group by look, arm, stratum
        """

    def products(listed: list[list[str]]) -> dict[tuple[str, ...], str]:
        return {tuple(factors): f"fsum({' * '.join(factors)})" for factors in listed}

    of_time = {("day",): "sum(days)", ("day", "day"): "sum(squared_days)"}
    if "day" in layout.terms:
        yield sums(f"(from {looks.entering} where metric = {number})", of_time)
    history = "".join(
        f", coalesce(history_{number}_{n}, 0) as history_{n}" for n in range(layout.values + 1)
    )
    if traits:
        wait = definition.experiment.wait_of(name) // MICROSECOND
        closed = f"""(
            select *, {day} {history}, place + {wait} as known_at from {traits}
            where known_at <= {clock.closes_until(definition, name)}
        )"""
        others = [factors for factors in alone if tuple(factors) not in of_time]
        yield sums(looks.cuts.with_look(closed, "known_at"), products(others))
    elif "day" not in layout.terms:
        return
    moves = [
        f"select {look} as look, arm, stratum, unit_hash, unit, place, "
        + ", ".join(f"{change.format(n=n)} as change_{n}" for n in range(layout.values))
        + f" from {changes} where metric = {number}"
        for look, change in (
            ("look", "after_{n}::double - before_{n}::double"),
            ("if(last, until, null)", "-after_{n}::double"),
        )
    ]
    moved = f"(select *, {day} from ({' union all '.join(moves)}) where look is not null)"
    if traits:
        own = f"(select * exclude (arm, stratum, place) from {traits})"
        moved = f"(select * {history} from {moved} left join {own} using (unit_hash, unit))"
    yield sums(
        moved, products([factors for factors in with_values if traits or factors[1] == "day"])
    )
