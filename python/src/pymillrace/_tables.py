"""Arrow, to and from the child. pyarrow takes long to import, so only the calls that need it load this module."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import cast

import pyarrow as pa

from ._child.engine import current_engine
from ._child.remote import Remote
from ._child.temporary import Temporary
from ._errors import MillraceError, warn
from ._types import Report


def reader_of(table: object) -> pa.RecordBatchReader:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame):
        # Its own stream would make a column of any index but the default.
        table = pa.Table.from_pandas(table, preserve_index=False)
    elif isinstance(table, Mapping):
        table = pa.table(table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise MillraceError(
            f"A Dataset cannot be made from a {type(table).__name__}. Give paths, a dict of columns, "
            "or a pandas, Polars or Arrow table.",
            "usage",
        )
    return pa.RecordBatchReader.from_stream(table)


def write_table(table: object) -> Temporary:
    """Copies a table, or a stream of any length, to a file that the child's threads can read."""
    folder = Temporary()
    try:
        reader = reader_of(table)
        with pa.ipc.new_stream(str(folder.path / "table.arrows"), reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise MillraceError(f"The table cannot be read as Arrow: {error}", "data") from error
    return folder


def _messages(dataset: Remote, options: Mapping[str, object], has_workflow: bool) -> Iterator[pa.Message]:
    engine = current_engine()
    stream = next(engine.ids)
    try:
        engine.call("stream", [stream, dataset.id_in(engine), options, has_workflow])
        # Only a report ends the stream. A child that fails or dies raises instead.
        while isinstance(answer := engine.call("next", [stream]), bytes):
            yield from pa.ipc.MessageReader.open_stream(answer)
    finally:
        engine.release(stream)
    warn(cast(Report, answer)["warnings"])


def read_stream(
    dataset: Remote, options: Mapping[str, object], has_workflow: bool
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Starts a job, which stops when the iterator is exhausted or dropped."""
    messages = _messages(dataset, options, has_workflow)
    schema = pa.ipc.read_schema(next(messages))
    return schema, map(pa.ipc.read_record_batch, messages, itertools.repeat(schema))


def elements(array: pa.Array) -> tuple[pa.Array, list[int]]:
    """The innermost values of fixed-size lists, and their shape. A missing list is one of missing values."""
    shape = [len(array)]
    while isinstance(array.type, pa.FixedSizeListType):
        shape.append(array.type.list_size)
        array = (array.fill_null([None] * shape[-1]) if array.null_count else array).flatten()
    return array, shape
