"""What became of an experiment's rows, and the mistakes in its arms that this shows."""

from collections.abc import Sequence

from liftwatch.analysis.decision.tally import NO_COUNTS
from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.counting.counted import Counted
from liftwatch.storage.database import Row
from liftwatch.storage.settings.definition import Definition


def fates_of(definition: Definition, counted: Counted) -> list[Row]:
    """The rows of `fates`. Each reader has one for `counted`, if only with zero."""
    experiment = definition.experiment
    readers: list[tuple[str | None, str]] = [
        (name, experiment.source_of(m)) for name, m in experiment.metrics.items() if m.has_rows
    ]
    readers += [] if definition.exposures.count else [(None, experiment.source)]
    readers += [(name, of) for fact, name, of in counted.tally if fact == "reason"]
    fates = []
    for metric, source in dict.fromkeys(readers):
        reasons, unknown = (
            counted.tally.get((fact, metric, source), NO_COUNTS).by_label()
            for fact in ("reason", "unknown_arm")
        )
        rows: dict[tuple[str, str | None], int] = {("counted", None): 0}
        for reason, count in reasons.items():
            rows[("counted", reason) if reason == "twin" else (reason, None)] = count
        rows.pop(("unknown_arm", None), None)
        rows |= {("unknown_arm", label): count for label, count in unknown.items()}
        fates += [
            {"metric": metric, "source": source, "reason": reason, "label": label, "rows": count}
            for (reason, label), count in rows.items()
        ]
    _check_arm_names(definition, fates, counted.by_phase[-1].sum(0).tolist())
    return fates


def _check_arm_names(definition: Definition, fates: list[Row], enrolled: Sequence[int]) -> None:
    """An arm with no units, beside an unnamed one of like size, is a misspelt name."""
    experiment, column = definition.experiment, definition.exposures.arm
    # Over totals there are no exposures, and the first metric's rows take their place.
    reader = next(iter(experiment.metrics)) if definition.exposures.count else None
    rows = {
        fate["label"]: fate["rows"]
        for fate in fates
        if fate["metric"] == reader and fate["reason"] in ("counted", "unknown_arm")
    }
    usual = rows.pop(None, 0) / max(1, sum(units > 0 for units in enrolled))
    candidates = [label for label, n in rows.items() if n > usual / 2]
    for arm, units in zip(experiment.arms, enrolled, strict=True):
        if candidates and not units:
            raise UsageError(
                f'`arms` names "{arm}", which the column "{column}" of source '
                f'"{experiment.source}" never holds. {nearest(arm, candidates)}'
            )
