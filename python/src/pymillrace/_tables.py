"""Arrow from the child. pyarrow takes long to import, so only the calls that need it load this module."""

import sys
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from ._child.engine import current_engine
from ._child.remote import Remote
from ._errors import MillraceError
from ._report import finished

if TYPE_CHECKING:
    import pandas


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
