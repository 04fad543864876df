"""Trajectories thinned to what a chart can show."""

from collections.abc import Sequence
from typing import Any

from liftwatch.storage.results.overview import Overview
from liftwatch.storage.results.query import Results

Series = dict[str, list[Any]]
"""One treatment's looks in one metric, by column. `time` is in seconds since 1970."""

MOST_LOOKS, FEWEST_LOOKS = 400, 60
LOOKS_IN_ALL = 20_000

_EFFECTS = {
    f"{estimate}{suffix}": f"if(relative, {estimate}_{lift}, {estimate}_{difference})"
    for estimate in ("naive", "conjugate", "shrunk")
    for suffix, lift, difference in (
        ("", "lift", "diff"),
        ("_low", "low", "diff_low"),
        ("_high", "high", "diff_high"),
    )
}
_NUMBERS = {
    **_EFFECTS,
    "prob": "shrunk_prob",
    "conjugate_prob": "conjugate_prob",
    "risk": "shrunk_risk",
    "control_regret": "regret",
}
_COLUMNS = {
    "look": "look",
    "units": "units",
    "time": "epoch(as_of)::bigint",
    **{
        name: f"if(isfinite({number}), printf('%.5g', {number})::double, null)"
        for name, number in _NUMBERS.items()
    },
}
COLUMNS = tuple(_COLUMNS)

_QUERY = f"""
    with wanted as (
        select unnest($experiments) as experiment, unnest($metrics) as metric,
            unnest($controls) as control, unnest($looks) as looks, unnest($relative) as relative
    ),
    spans as (
        select experiment, metric, arm, looks, min(look) as first, max(look) as last,
            arg_min(look, height) as lowest, arg_max(look, height) as highest
        from (
            select *, {_EFFECTS["naive"]} as height
            from trajectory join wanted using (experiment, metric)
        )
        group by experiment, metric, arm, looks, (look - 1)::bigint * ($most // 2) // looks
    ),
    kept as (
        select distinct experiment, metric, arm, unnest([
            if(first = 1 or looks <= $most, first, null),
            coalesce(lowest, first),
            coalesce(highest, last),
            if(last = looks or looks <= $most, last, null)
        ]) as look
        from spans
    )
    select experiment, metric, trajectory.arm,
        {", ".join(f"list({value} order by look) as {name}" for name, value in _COLUMNS.items())}
    from trajectory
    semi join kept using (experiment, metric, arm, look)
    join wanted using (experiment, metric)
    join (select experiment, metric, look, arm as control, regret from arms)
        using (experiment, metric, look, control)
    group by all
"""


def read_series(
    results: Results, overviews: Sequence[Overview]
) -> dict[str, dict[str, list[Series]]]:
    """By experiment and metric, each treatment's looks.

    Where there are too many, the first and the last are kept, and of each span between them the
    two with the lowest and the highest naive lift: thinning must not calm the swings.
    """
    wanted = [(each, metric) for each in overviews if each.has_data for metric in each.metrics]
    if not wanted:
        return {}
    count = sum(len(each.design.arms) - 1 for each, _ in wanted)
    parameters = {
        "experiments": [each.name for each, _ in wanted],
        "metrics": [metric for _, metric in wanted],
        "controls": [each.design.arms[0] for each, _ in wanted],
        "looks": [each.look.look for each, _ in wanted],
        "relative": [each.look.is_relative(metric) for each, metric in wanted],
        "most": max(FEWEST_LOOKS, min(MOST_LOOKS, LOOKS_IN_ALL // count)) // 2 * 2,
    }
    found = {
        (row.pop("experiment"), row.pop("metric"), row.pop("arm")): row
        for row in results.rows(_QUERY, parameters)
    }
    series: dict[str, dict[str, list[Series]]] = {}
    for each, metric in wanted:
        treatments = [found[each.name, metric, arm] for arm in each.design.arms[1:]]
        series.setdefault(each.name, {})[metric] = treatments
    return series
