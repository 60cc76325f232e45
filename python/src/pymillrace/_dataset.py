import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from ._branch import Selector
from ._child.remote import Remote, call
from ._errors import MillraceError
from ._report import finished, result_of
from ._rows import row_converter
from ._types import (
    ArrowStream,
    BatchOptions,
    Column,
    ExecutionOptions,
    Location,
    OpenOptions,
    Report,
    Row,
    WriteOptions,
    engine_options,
)

if TYPE_CHECKING:
    import pandas
    import pyarrow as pa

    from ._tables import Batches


_SHOWN_COLUMNS = 12

Source = Location | Sequence[Location] | ArrowStream | Mapping[str, object]


class _Description(TypedDict):
    schema: list[Column]
    tableVersion: str | None


def _is_locations(source: object) -> bool:
    parts = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(part, str | os.PathLike) for part in parts)


class Dataset:
    """A table in storage or memory, or a workflow's output that is yet to be computed.

    `source` is a file, folder, glob or URI, or a list of them, of which only the metadata is read now. It may also be
    a pandas, Polars or Arrow table, or a dict of columns, which is copied to a temporary file.

    The methods that compute rows take `memory`, `threads` and the like, unless the Dataset is a workflow's output.
    """

    _has_workflow = False

    def __init__(self, source: Source, **options: Unpack[OpenOptions]) -> None:
        if _is_locations(source):
            self._remote = Remote("open", source, engine_options(options))
            return
        if options:
            raise MillraceError(f"{next(iter(options))} is for files, and does not apply to a table.", "usage")
        from ._memory_tables import write_table

        self._remote = Remote("open", write_table(source), {"format": "arrow"})

    def __repr__(self) -> str:
        names = [column["name"] for column in self.schema]
        more = f" and {len(names) - _SHOWN_COLUMNS} more" if len(names) > _SHOWN_COLUMNS else ""
        return f"<Dataset of {', '.join(names[:_SHOWN_COLUMNS])}{more}>"

    @classmethod
    def _of(cls, remote: Remote, has_workflow: bool) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._remote, dataset._has_workflow = remote, has_workflow
        return dataset

    @property
    def schema(self) -> list[Column]:
        """Each column's `name`, `type`, `tags` and `properties`."""
        return self._describe()["schema"]

    @property
    def table_version(self) -> str | None:
        """The version of a Delta Lake or Iceberg table that it reads."""
        return self._describe()["tableVersion"]

    def filter(self, condition: str) -> "Dataset":
        """The rows for which an SQL condition is true. Files and row groups that it rules out are not read."""
        return self._derived("filter", condition)

    def select(self, *columns: Selector) -> "Dataset":
        """The columns that the selectors choose."""
        return self._derived("select", columns)

    def split(
        self, parts: Mapping[str, float | str], *, by: str | Sequence[str] | None = None, seed: int | None = None
    ) -> dict[str, "Dataset"]:
        """Disjoint Datasets, by shares such as `{"train": 0.9, "valid": 0.1}` or by SQL conditions."""
        if not parts or "by" in parts or "seed" in parts:
            raise MillraceError('split needs parts, none of them named "by" or "seed".', "usage")
        options = {**parts, **engine_options({"by": by, "seed": seed})}
        return {name: self._derived("split", options, name) for name in parts}

    def count(self, **options: Unpack[ExecutionOptions]) -> int:
        """The number of rows."""
        return cast(int, result_of(call("count", self._remote, engine_options(options))))

    def head(self, rows: int = 5, **options: Unpack[ExecutionOptions]) -> list[Row]:
        """The first rows, as dicts. Only as much is read as they need."""
        found = cast(list[Row], result_of(call("head", self._remote, rows, engine_options(options))))
        return list(map(row_converter(self.schema), found))

    def to_parquet(self, output_path: Location, **options: Unpack[WriteOptions]) -> Report:
        """Writes a folder of Parquet files. It is whole if, and only if, it has a `_SUCCESS` file."""
        return finished(call("toParquet", self._remote, output_path, engine_options(options)))

    def batches(self, size: int | None = None, **options: Unpack[BatchOptions]) -> "Batches":
        """The rows as Arrow batches of `size` rows, computed as the loop asks for them. Leaving it stops the job."""
        return self._stream({"size": size, **options})

    def to_arrow(self, **options: Unpack[ExecutionOptions]) -> "pa.Table":
        """All the rows, in this process's memory, which the `memory` option does not cover."""
        import pyarrow as pa

        batches = self._stream(options)
        return pa.Table.from_batches(list(batches), batches.schema)

    def to_pandas(self, **options: Unpack[ExecutionOptions]) -> "pandas.DataFrame":
        """All the rows, as pyarrow converts them, except that integers with missing values stay integers."""
        from ._tables import to_pandas

        return to_pandas(self.to_arrow(**options))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets Polars, DuckDB and pyarrow read the rows as a stream."""
        import pyarrow as pa

        batches = self._stream({})
        return pa.RecordBatchReader.from_batches(batches.schema, batches).__arrow_c_stream__(requested_schema)

    def _stream(self, options: Mapping[str, object]) -> "Batches":
        from ._tables import Batches

        return Batches(self._remote, engine_options(options), self._has_workflow)

    def _describe(self) -> _Description:
        return cast(_Description, call("describeDataset", self._remote))

    def _derived(self, method: str, *args: object) -> "Dataset":
        return Dataset._of(Remote(method, self._remote, *args), self._has_workflow)


def as_dataset(data: Dataset | Source) -> Dataset:
    return data if isinstance(data, Dataset) else Dataset(data)
