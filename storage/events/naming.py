"""Checks that the columns which the settings name are in the files."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from liftwatch.analysis.errors import nearest
from liftwatch.analysis.keys import Key, Mistake
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused, check_columns
from liftwatch.storage.settings.project_file import read_document, sound_part
from liftwatch.storage.sources.contract import Batch

_FEW_OBJECTS = 10


def unknown_columns(
    folder: Path, rules: Rules, columns: Collection[str], example: str
) -> Iterator[Mistake]:
    """The named columns that are not among `columns`, those of all the source's files."""
    for column in rules.named if columns else []:
        if column not in columns:
            for key in list(_keys_naming(folder, rules, column)) or [("sources", rules.name)]:
                yield (
                    key,
                    f'no file of source "{rules.name}", such as {example}, has a column '
                    f'"{column}". {nearest(column, columns)}',
                )


def misfitting_files(
    rules: Rules, batches: Sequence[Batch], stored: Collection[str]
) -> dict[int, Refused]:
    refusals, columns = {}, set(stored)
    for batch in batches:
        try:
            _check(rules, batch, columns)
        except Refused as refusal:
            refusals[batch.id] = refusal
    return refusals


def _check(rules: Rules, batch: Batch, columns: set[str]) -> None:
    shape = batch.staged.shape
    own = batch.staged.columns
    check_columns(len(columns.union(own)))
    required = rules.required
    if shape.format == "json":
        # A few objects may all leave out a field. In many, the unit's has been renamed.
        is_long = sum(piece.lines for piece in batch.staged.pieces) > _FEW_OBJECTS
        required = {key: name for key, name in required.items() if key == "unit" and is_long}
    for key, column in required.items():
        if own and column not in own:
            raise Refused(
                f'it has no column "{column}", the source\'s `{key}`. {nearest(column, own)}'
                + " It is not UTF-8, and may need the source's `encoding`."
                * batch.staged.is_western
            )
    for column in rules.required.values():
        if f"{column}_(2)" in own:
            raise Refused(f'it has two columns named "{column}". Rename one.')
    columns.update(own)


def _keys_naming(folder: Path, rules: Rules, column: str) -> Iterator[Key]:
    yield from (("sources", rules.name, k) for k, name in rules.required.items() if name == column)
    if column == column_key(rules.source.cursor or ""):
        yield "sources", rules.name, "cursor"
    for name, experiment in sound_part(read_document(folder)).experiments.items():
        for key in ("where", "segments", "covariates") if experiment.source == rules.name else ():
            if column in map(column_key, getattr(experiment, key)):
                yield "experiments", name, key
        for metric_name, metric in experiment.metrics.items():
            if experiment.source_of(metric) == rules.name:
                named = metric.number_columns | {f"where.{each}": each for each in metric.where}
                for key in (key for key, each in named.items() if column_key(each) == column):
                    yield "experiments", name, "metrics", metric_name, key.partition(".")[0]
