"""The keys of each experiment, and of the `[defaults]` that several share."""

from collections.abc import Iterator

import polars as pl

from liftwatch.analysis import wording
from liftwatch.analysis.design import MAX_ARMS
from liftwatch.analysis.errors import UsageError
from liftwatch.init.arms import arms_of, control_first
from liftwatch.init.columns import (
    among,
    best,
    frame,
    share,
    tally,
)
from liftwatch.init.exposures import Exposures
from liftwatch.init.keys.sources import Source
from liftwatch.init.keys.writing import Draft, Offered
from liftwatch.init.totals import Keys

MOST_EXPERIMENTS = 50
_LOPSIDED = 1.25


def add_experiments(
    result: Draft,
    seen: Exposures,
    shared: Keys,
    metrics: dict[str, Keys],
    sources: dict[str, Source],
) -> None:
    """What several experiments share stands once, under `[defaults]`."""
    labels = sorted(list(seen.experiments)[:MOST_EXPERIMENTS])
    if more := len(seen.experiments) - len(labels):
        result.to_check.append(f"{more:,} smaller experiments are left out")
    # Outcomes that are marked with their experiment count for that one alone.
    marked = {
        name: marks[0]
        for name, keys in metrics.items()
        if seen.experiment and keys.get("source")
        if (marks := among(sources[str(keys["source"])].table, [seen.experiment.name]))
    }
    if labels[1:]:
        result.tables["defaults",] = shared
        for name in (name for name in metrics if name not in marked):
            result.tables["defaults", "metrics", name] = metrics[name]
    for label in labels:
        name = label.replace("@", "_") or seen.table.name
        where = seen.where | ({seen.experiment.name: label} if seen.experiment else {})
        arms = _arms(result, name, seen, seen.experiments[label])
        own: Keys = {"where": where, "arms": arms, "split": Offered([1] * len(arms))}
        path = ("experiments", name)
        result.tables[path] = own if labels[1:] else {"source": None} | own | shared
        for metric, keys in metrics.items():
            if mark := marked.get(metric):
                known = keys.get("where")
                picked = (known if isinstance(known, dict) else {}) | {mark.name: [label, ""]}
                result.tables[*path, "metrics", metric] = keys | {"where": picked}
            elif not labels[1:]:
                result.tables[*path, "metrics", metric] = keys


def _arms(result: Draft, name: str, seen: Exposures, rows: pl.Series) -> list[str]:
    labels = arms_of(seen.arm).filter(rows)
    spelled = {text.lower(): text for text in reversed(tally(seen.arm.texts.filter(rows)))}
    if seen.count:
        summed = frame(arm=labels, n=seen.count.numbers.filter(rows)).group_by("arm").sum()
        sizes = {arm: int(n) for arm, n in summed.rows()}
    else:
        units = seen.unit.ids.filter(rows) if seen.unit else None
        sizes = tally(frame(arm=labels, unit=units).unique()["arm"] if seen.unit else labels)
    sizes = {spelled.get(arm, arm): size for arm, size in sizes.items()}
    if not 2 <= len(sizes) <= MAX_ARMS:
        raise UsageError(
            f'{name} needs 2 to {MAX_ARMS} arms, but "{seen.arm.name}" has {len(sizes)}. Include '
            "the rows of every arm, or name the right column with --arm."
        )
    # A stray label would be an arm that is forever short of units.
    second = sorted(sizes.values())[-2]
    kept = [arm for arm, size in sizes.items() if size >= min(second, max(sizes.values()) / 200)]
    arms, is_known = control_first(kept, seen.arm)
    result.guessed.append(f"{name} tests {wording.listed(arms[1:])} against {arms[0]}")
    result.to_check += _notes_on_arms(name, arms, is_known, sizes, seen, rows)
    return arms


def _notes_on_arms(
    name: str,
    arms: list[str],
    is_known: bool,
    sizes: dict[str, int],
    seen: Exposures,
    rows: pl.Series,
) -> Iterator[str]:
    if not is_known:
        yield f"{name}: {arms[0]} is the control; if not, reorder `arms`"
    blanks = tally(seen.arm.texts.filter(arms_of(seen.arm).is_null()))
    if left_out := [arm for arm in (*sizes, *blanks) if arm not in arms]:
        yield f"rows marked {wording.listed(left_out)} are in no arm; else add that to `arms`"
    most = max(sizes.values())
    if most > _LOPSIDED * min(sizes[arm] for arm in arms) + 3 * most**0.5:
        listed = ", ".join(f"{arm} {sizes[arm]:,}" for arm in arms)
        yield f"{name}: the arms are uneven ({listed}); if by plan, set `split`"
    bots = best((c for c in seen.table.columns if c.kind == "flag"), "bot internal employee")
    if bots and share(bots.numbers > 0):
        yield f'rows with "{bots.name}" count; to leave them out, add it to `where` as false'
    if seen.unit and (blank := share(seen.unit.ids.filter(rows).is_null())) > 0.02:
        yield f'{name}: {blank:.0%} of the exposures have no "{seen.unit.name}", and do not count'
    if seen.unit and _kinds_of_id_differ(
        seen.unit.ids.filter(rows), arms_of(seen.arm).filter(rows)
    ):
        yield (
            f'{name}: "{seen.unit.name}" holds several kinds of id, unevenly between the arms, as '
            "when one logs more people in. Use an id that every unit has from before its exposure"
        )


def _kinds_of_id_differ(ids: pl.Series, arms: pl.Series) -> bool:
    kinds = ids.str.extract(r"^([^\W\d]+)[\W_]?\d+$").fill_null("")
    rows = frame(kind=kinds, arm=arms)
    if not 1 < kinds.n_unique() < 5 or len(rows) < 1000:
        return False
    shares = rows.group_by("arm").agg((pl.col("kind") == rows["kind"][0]).mean())["kind"]
    return bool(max(shares) - min(shares) > 5 / len(rows) ** 0.5)
