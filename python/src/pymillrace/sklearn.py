"""A workflow as a step of a scikit-learn Pipeline."""

from collections.abc import Sequence
from typing import Self, TypeAlias, cast

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._branch import Columns, Operator
from ._dataset import Dataset
from ._errors import MillraceError
from ._memory_tables import reader_of
from ._report import warn
from ._tables import elements
from ._types import Column, DataType, Location
from ._workflow import Workflow

_Array: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.generic[object]]]"


def _is_matrix(data: object) -> bool:
    return isinstance(data, np.ndarray | list)


def _table_of(data: object) -> pa.Table:
    if not _is_matrix(data):
        return reader_of(data).read_all()
    # As objects, or NumPy would turn the numbers of a row with text in it into text.
    matrix = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if matrix.ndim != 2:
        raise MillraceError(f"X must have 2 dimensions, and has {matrix.ndim}.", "usage")
    return reader_of({f"x{at}": pa.array(column, from_pandas=True) for at, column in enumerate(matrix.T)}).read_all()


def _width(name: str, data_type: DataType) -> int:
    if data_type["kind"] != "list":
        return 1
    if "size" not in data_type:
        remedy = "Give them one length with ops.ListSlice(..., pad=True)."
        raise MillraceError(f'The lists in "{name}" vary in length, so they fit no matrix. {remedy}', "usage")
    return data_type["size"] * _width(name, data_type["element"])


def _feature_names(column: Column) -> list[str]:
    name, width = column["name"], _width(column["name"], column["type"])
    if column["type"]["kind"] != "list":
        return [name]
    places = cast(list[object], column["properties"].get("categories") or column["properties"].get("features") or [])
    return [f"{name}_{place}" for place in (places if len(places) == width else range(width))]


def _block(column: pa.ChunkedArray) -> _Array:
    values, shape = elements(column.combine_chunks())
    if pa.types.is_boolean(values.type):
        values = values.cast("uint8")
    block = values.to_numpy(zero_copy_only=False).reshape(shape[0], int(np.prod(shape[1:])))
    return block.astype(object) if pa.types.is_temporal(values.type) else block


def _without_target(workflow: Workflow, target: str) -> Workflow:
    """A selector such as "*" would otherwise pass the target on as a feature."""
    safe = workflow.without(target)
    kept = {target, *(column["name"] for column in safe.output_schema)}
    if lost := [column["name"] for column in workflow.output_schema if column["name"] not in kept]:
        warn(f'{lost} would be computed from the target, and so are left out. Take "{target}" out of their selection.')
    return safe


class Transformer(TransformerMixin, BaseEstimator):
    """Fits and applies a workflow. It clones and pickles, and its fitted `Workflow` is `workflow_`.

    X is a pandas, Polars or Arrow table, or a matrix whose columns are called x0, x1 and so on. The result is a
    matrix, with a column for each place of a fixed-size list. `target` names a column in which the fit sees y, for
    TargetEncoding. The other parameters are those of `Workflow`.
    """

    def __init__(
        self,
        branches: Columns,
        *,
        before: Sequence[Operator] = (),
        target: str | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        scratch: Location | None = None,
        plugins: Sequence[Location] | None = None,
    ) -> None:
        self.branches = branches
        self.before = before
        self.target = target
        self.memory = memory
        self.threads = threads
        self.scratch = scratch
        self.plugins = plugins

    def fit(self, X: object, y: object = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: object, y: object = None) -> _Array:
        """TargetEncoding keeps each row's own target out of its result here, as it cannot in a later `transform`."""
        return self._matrix(self._fit(X, y))

    def transform(self, X: object) -> _Array:
        check_is_fitted(self)
        table = _table_of(X)
        if _is_matrix(X):
            # Its columns are known only by their places.
            if (width := len(table.columns)) != self.n_features_in_:
                raise MillraceError(f"X has {width} columns, but had {self.n_features_in_} in the fit.", "usage")
            table = table.rename_columns(self._names_in)
        return self._matrix(Dataset(table))

    def get_feature_names_out(self, input_features: object = None) -> _Array:
        check_is_fitted(self)
        return np.array(self._names_out, dtype=np.object_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = self.target is not None
        return tags

    def _fit(self, X: object, y: object) -> Dataset:
        table = _table_of(X)
        names_in = table.schema.names
        if self.target is not None:
            if y is None or self.target in names_in:
                raise MillraceError(f'target="{self.target}" needs a y, and an X with no such column.', "usage")
            targets = pa.array(np.asarray(y).ravel(), from_pandas=True)
            if len(targets) != table.num_rows:
                raise MillraceError(f"y has {len(targets)} values, but X has {table.num_rows} rows.", "usage")
            table = table.append_column(self.target, targets)
        dataset = Dataset(table)
        workflow = Workflow(
            self.branches,
            before=self.before,
            memory=self.memory,
            threads=self.threads,
            scratch=self.scratch,
            plugins=self.plugins,
        )
        workflow.fit(dataset)
        if self.target is not None:
            workflow = _without_target(workflow, self.target)
        if (maker := workflow._describe("fit")["rowsMadeBy"]) != "the input":
            raise MillraceError(f"A Pipeline needs the rows of X to match y, but {maker} changes them.", "usage")
        self._names_out = [name for column in workflow.output_schema for name in _feature_names(column)]
        self.workflow_ = workflow
        self._names_in = names_in
        self.n_features_in_ = len(names_in)
        self.feature_names_in_ = np.array(names_in, dtype=np.object_)
        return dataset

    def _matrix(self, dataset: Dataset) -> _Array:
        return np.hstack([_block(column) for column in self.workflow_.transform(dataset).to_arrow().columns])
