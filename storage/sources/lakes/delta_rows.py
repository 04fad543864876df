"""Writes a Delta table's data file as plain Parquet, with the table's columns and its live rows."""

from pathlib import Path
from typing import Any

from liftwatch.storage.formats.limits import Refused, Unavailable
from liftwatch.storage.sources.lakes.delta_log import DataFile, Snapshot

_ROWS_AT_ONCE = 122_880  # DuckDB's row group


def write_columns(snapshot: Snapshot, to: Path) -> None:
    """A file with no rows."""
    import pyarrow.parquet as pq

    pq.write_table(_plain_schema(snapshot).empty_table(), to)


def write_rows(snapshot: Snapshot, file: DataFile, stored: str, to: Path) -> int:
    """`stored` is where the file is on disk. Gives the number of rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema, read, written = _plain_schema(snapshot), 0, 0
    kept = snapshot.kept_rows(file) if file.deleted else None
    try:
        with (
            pq.ParquetFile(stored, coerce_int96_timestamp_unit="us", pre_buffer=False) as source,
            pq.ParquetWriter(to, schema, use_dictionary=False, write_statistics=False) as target,
        ):
            for batch in source.iter_batches(_ROWS_AT_ONCE):
                columns = [_column(snapshot, file, batch, field) for field in snapshot.schema]
                rows = pa.record_batch(columns, schema=schema)
                if kept is not None:
                    flags = kept[read : read + len(batch)]
                    rows = rows.filter(
                        pa.concat_arrays([flags, pa.repeat(True, len(batch) - len(flags))])
                    )
                target.write_batch(rows)
                read, written = read + len(batch), written + len(rows)
    except FileNotFoundError:
        raise Unavailable(f"its log names the file {file.path}, which is missing.") from None
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None):
            raise Unavailable(f"its file {file.path} could not be read: {error}.") from None
        raise Refused(f"its file {file.path} is damaged, or does not fit its columns.") from None
    return written


def _column(snapshot: Snapshot, file: DataFile, batch: Any, field: Any) -> Any:
    import pyarrow as pa

    plain, stored = _field(field, False), _field(field, snapshot.is_mapped)
    places = {name.lower(): place for place, name in enumerate(batch.schema.names)}
    if field.name in file.partition:
        return pa.repeat(pa.scalar(file.partition[field.name], plain.type), len(batch))
    if (place := places.get(stored.name.lower())) is None:
        return pa.nulls(len(batch), plain.type)  # added since the file was written
    return batch.column(place).cast(stored.type).view(plain.type)


def _plain_schema(snapshot: Snapshot) -> Any:
    import pyarrow as pa

    return pa.schema([_field(field, False) for field in snapshot.schema])


def _field(field: Any, is_mapped: bool) -> Any:
    """With `is_mapped`, under the names that it and its inner fields have in the files."""
    import pyarrow as pa

    kind, name = field.type, (field.metadata or {}).get(b"delta.columnMapping.physicalName")
    if pa.types.is_struct(kind):
        kind = pa.struct([_field(inner, is_mapped) for inner in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(*(_field(f, is_mapped).type for f in (kind.key_field, kind.item_field)))
    elif pa.types.is_list(kind):
        kind = pa.list_(_field(kind.value_field, is_mapped).type)
    return pa.field(name.decode() if is_mapped and name else field.name, kind)
