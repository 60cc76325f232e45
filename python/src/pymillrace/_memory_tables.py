"""Copies tables in memory to files for the child. Like `_tables`, it is loaded only by the calls that need pyarrow."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from ._child.temporary import Temporary
from ._errors import MillraceError

_PIECE_BYTES = 8 * 2**20


def _not_arrow(error: Exception) -> MillraceError:
    return MillraceError(f"The table cannot be read as Arrow: {'; '.join(map(str, error.args))}", "data")


def reader_of(table: object) -> pa.RecordBatchReader:
    # Through the C interface, a batch with other types than the reader's would be taken for garbage of those types.
    if isinstance(table, pa.RecordBatchReader):
        return table
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(table, pandas.DataFrame):
            # Its own stream would make a column of any index but the default.
            table = pa.Table.from_pandas(table, preserve_index=False)
        elif isinstance(table, Mapping):
            for name, values in table.items():
                if isinstance(values, str | bytes) or not isinstance(values, Iterable):
                    raise TypeError(f'the column "{name}" is one value, and not a list of them.')
            table = pa.table(table)
        if hasattr(table, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(table)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise _not_arrow(error) from error
    raise MillraceError(
        f"A Dataset cannot be made from a {type(table).__name__}. Give paths, a dict of columns, "
        "or a pandas, Polars or Arrow table.",
        "usage",
    )


def _check_batch(found: pa.Schema, wanted: pa.Schema, row: int) -> None:
    place = f"At row {row} (counting from 0), the stream's"
    if found.names != wanted.names:
        raise MillraceError(f"{place} columns are {found.names}, but its schema has {wanted.names}.", "data")
    for name, own, declared in zip(found.names, found.types, wanted.types, strict=True):
        if own != declared:
            remedy = "Cast each batch to the schema, as with batch.cast(schema)."
            raise MillraceError(f'{place} column "{name}" is {own}, but its schema has {declared}. {remedy}', "data")


def _without_views(field: pa.Field) -> pa.Field:
    """Each slice of a view, which is what Polars has for text, would be written with all the column's bytes."""
    own = field.type
    if str(own) in ("string_view", "binary_view"):
        return field.with_type(pa.large_string() if str(own) == "string_view" else pa.large_binary())
    if isinstance(own, pa.StructType):
        return field.with_type(pa.struct([_without_views(each) for each in own]))
    if isinstance(own, pa.FixedSizeListType):
        return field.with_type(pa.list_(_without_views(own.value_field), own.list_size))
    if isinstance(own, pa.ListType | pa.LargeListType) and not isinstance(own, pa.MapType):
        element = _without_views(own.value_field)
        return field if element == own.value_field else field.with_type(pa.large_list(element))
    return field


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The child holds a whole batch at a time, and a pandas table is one batch."""
    rows = max(1, batch.num_rows * _PIECE_BYTES // max(1, batch.nbytes))
    return (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))


def write_table(table: object) -> Temporary:
    """Copies a table, or a stream of any length, to a file that the child's threads can read."""
    reader, folder, rows = reader_of(table), Temporary(), 0
    schema = pa.schema([_without_views(field) for field in reader.schema], reader.schema.metadata)
    path = folder.path / "table"
    try:
        with pa.ipc.new_stream(str(path), schema) as writer:
            for batch in reader:
                _check_batch(batch.schema, reader.schema, rows)
                for piece in _pieces(batch):
                    writer.write_batch(piece if piece.schema == schema else piece.cast(schema))
                rows += batch.num_rows
    except pa.ArrowException as error:
        raise _not_arrow(error) from error
    # By this name the engine knows the same rows in any process, so that TargetEncoding shows none its own target.
    with path.open("rb") as file:
        path.rename(path.with_name(f"{hashlib.file_digest(file, 'sha256').hexdigest()}.memory.arrows"))
    return folder
