"""Arrow, to and from the child. pyarrow takes long to import, so only the calls that need it load this module."""

import hashlib
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from ._child.engine import current_engine
from ._child.remote import Remote
from ._child.temporary import Temporary
from ._errors import MillraceError
from ._report import finished

if TYPE_CHECKING:
    import pandas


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


def write_table(table: object) -> Temporary:
    """Copies a table, or a stream of any length, to a file that the child's threads can read."""
    reader, folder, rows = reader_of(table), Temporary(), 0
    schema, path = reader.schema, folder.path / "table"
    try:
        with pa.ipc.new_stream(str(path), schema) as writer:
            for batch in reader:
                _check_batch(batch.schema, schema, rows)
                writer.write_batch(batch if batch.schema == schema else pa.record_batch(batch.columns, schema=schema))
                rows += batch.num_rows
    except pa.ArrowException as error:
        raise _not_arrow(error) from error
    # By this name the engine knows the same rows in any process, so that TargetEncoding shows none its own target.
    with path.open("rb") as file:
        path.rename(path.with_name(f"{hashlib.file_digest(file, 'sha256').hexdigest()}.memory.arrows"))
    return folder


def to_pandas(table: pa.Table) -> "pandas.DataFrame":
    frame = table.to_pandas()
    # pyarrow makes floats of these, which would round a 64-bit key.
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            dtype = str(column.type).replace("int", "Int").replace("u", "U")
            frame[name] = sys.modules["pandas"].api.types.pandas_dtype(dtype).__from_arrow__(column)
    return frame


def _messages(dataset: Remote, options: Mapping[str, object], has_workflow: bool) -> Generator[pa.Message, None, None]:
    engine = current_engine()
    stream = next(engine.ids)
    try:
        engine.call("stream", [stream, dataset.id_in(engine), options, has_workflow])
        # Only a report ends the stream. A child that fails or dies raises instead.
        while isinstance(answer := engine.call("next", [stream]), bytes):
            yield from pa.ipc.MessageReader.open_stream(answer)
    finally:
        engine.release(stream)
    finished(answer)


class Batches(Iterator[pa.RecordBatch]):
    """Starts a job, which stops when this is exhausted, closed or dropped."""

    def __init__(self, dataset: Remote, options: Mapping[str, object], has_workflow: bool) -> None:
        self._messages = _messages(dataset, options, has_workflow)
        self.schema = pa.ipc.read_schema(next(self._messages))
        self._is_broken = False

    def __next__(self) -> pa.RecordBatch:
        # A generator that has raised would now just end, as if it had given every row.
        if self._is_broken:
            raise MillraceError("These batches were interrupted or failed. Call batches again.", "aborted")
        self._is_broken = True
        message = next(self._messages, None)
        batch = None if message is None else pa.ipc.read_record_batch(message, self.schema)
        self._is_broken = False
        if batch is None:
            raise StopIteration
        return batch

    def close(self) -> None:
        self._messages.close()


def elements(array: pa.Array) -> tuple[pa.Array, list[int]]:
    """The innermost values of fixed-size lists, and their shape. A missing list is one of missing values."""
    shape = [len(array)]
    while isinstance(array.type, pa.FixedSizeListType):
        shape.append(array.type.list_size)
        array = (array.fill_null([None] * shape[-1]) if array.null_count else array).flatten()
    return array, shape
