import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack, cast

from ._branch import Columns, Operator, as_operator, branch_graph
from ._child.remote import Fit, Remote, call
from ._dataset import Dataset, Source, as_dataset
from ._errors import MillraceError
from ._report import finished
from ._rows import row_converter, typed_keys
from ._ticks import tick_converter
from ._types import (
    Column,
    DataType,
    EmbeddingSize,
    ExecutionOptions,
    Field,
    Location,
    Report,
    Row,
    Vocabulary,
    WriteOptions,
    engine_options,
)


class _Description(TypedDict):
    inputs: list[Field]
    outputSchema: list[Column]
    embeddingSizes: dict[str, EmbeddingSize]
    rowsMadeBy: str


class _RowConverters(NamedTuple):
    to_engine: Callable[[Mapping[str, object]], object]
    to_python: Callable[[Row], Row]


def _record(row: Mapping[str, object]) -> object:
    """A row of pandas is a Series, which anywhere else stands for a list."""
    return dict(row) if not isinstance(row, dict) and hasattr(row, "keys") else row


class Workflow:
    """A graph of operators. Fit it on a dataset, save it, and apply it to others.

    `before` has operators for whole input rows, and `after` for the joined branches. `memory` bounds the engine's
    process, and `cluster={"redis": ..., "scratch": ...}` runs the jobs on workers. Wherever a method takes a Dataset,
    it also takes what a Dataset is made from.
    """

    _fit: Remote | None = None
    _converters: _RowConverters | None = None

    def __init__(
        self,
        branches: Columns,
        *,
        before: Sequence[Operator] = (),
        after: Sequence[Operator] = (),
        **options: Unpack[ExecutionOptions],
    ) -> None:
        around = {"before": before, "after": after}
        steps = {key: [as_operator(op).to_spec() for op in ops] for key, ops in around.items() if ops}
        self._options = engine_options(options)
        # What each fit starts from. It is kept beside the fit, which may be lost with its engine.
        self._start = Remote("fromBranches", {**branch_graph(branches), **steps}, self._options)

    @classmethod
    def _of(cls, options: dict[str, object], start: Remote, fit: Remote | None) -> "Workflow":
        workflow = cls.__new__(cls)
        workflow._options, workflow._start, workflow._fit = options, start, fit
        return workflow

    @classmethod
    def from_spec(cls, spec: Location | Mapping[str, object], **options: Unpack[ExecutionOptions]) -> "Workflow":
        """Makes a workflow from a YAML or JSON file, or from its contents, in which options keep their camelCase."""
        named = engine_options(options)
        contents = call("readSpec", spec, named) if isinstance(spec, str | os.PathLike) else spec
        return cls._of(named, Remote("fromSpec", contents, named), None)

    @classmethod
    def load(cls, path: Location, **options: Unpack[ExecutionOptions]) -> "Workflow":
        """Opens a saved workflow. Its tables are read from there when they are needed."""
        named = engine_options(options)
        fit = Fit(named, "load", path, named)
        return cls._of(named, fit, fit)

    def fit(
        self,
        dataset: Dataset | Source,
        *,
        profile: Literal["standard", "all-columns", "no-top-values", "none"] = "standard",
    ) -> Report:
        """Computes every operator's statistics afresh. If it fails or is interrupted, the workflow stays as it was.

        `profile` says how much to note of the input's columns, for `millrace report` to compare later data with.
        """
        return self._take(Fit(self._options, "fit", self._start, as_dataset(dataset)._remote, {"profile": profile}))

    def update(self, dataset: Dataset | Source, *, only: Literal["vocabularies", "statistics"] | None = None) -> Report:
        """Adds new data to the statistics, without reading the old. Known values keep their ids."""
        start, options = self._fitted("update"), engine_options({"only": only})
        return self._take(Fit(self._options, "update", start, as_dataset(dataset)._remote, options))

    def transform(self, dataset: Dataset | Source) -> Dataset:
        """The transformed rows. Nothing is computed until they are written or read."""
        fit, data = self._fitted("transform"), as_dataset(dataset)
        return Dataset._of(Remote("transform", fit, data._remote), has_workflow=True)

    def fit_transform(self, dataset: Dataset | Source) -> Dataset:
        """Fits, and then transforms the same data."""
        data = as_dataset(dataset)
        self.fit(data)
        return self.transform(data)

    def save(self, path: Location) -> None:
        """Writes a folder that the command line, TypeScript and a browser can load too."""
        call("save", self._fitted("save"), path)

    def without(self, columns: str | Sequence[str]) -> "Workflow":
        """A workflow with no such inputs, nor the outputs that need them: for data with no label."""
        fit = self._fit and Remote("without", self._fit, columns)
        return self._of(self._options, Remote("without", self._start, columns), fit)

    def prepare(self) -> None:
        """Reads the tables that rows are served from into memory now, so that the first row does not wait."""
        self._prepared()

    def transform_row(self, row: Mapping[str, object]) -> Row | None:
        """Transforms one row exactly as a batch job would, or gives None if it is filtered out."""
        to_engine, to_python = self._converters or self._prepared()
        result = call("transformRow", self._fit, to_engine(row))
        return None if result is None else to_python(cast(Row, result))

    def transform_rows(self, rows: Iterable[Mapping[str, object]]) -> list[Row]:
        """Transforms rows as one dataset, so that Groupby, Sort and windows see them all."""
        if isinstance(rows, Mapping) or hasattr(rows, "__arrow_c_stream__"):
            remedy = "For one row use transform_row, and for a table transform."
            raise MillraceError(f"transform_rows takes a list of dicts, not a {type(rows).__name__}. {remedy}", "usage")
        to_engine, to_python = self._converters or self._prepared()
        results = call("transformRows", self._fit, list(map(to_engine, rows)))
        return list(map(to_python, cast(list[Row], results)))

    def inverse(self, column: str, value: object) -> object:
        """The value behind an output's id or scaled number, or behind each in a list. Reserved ids give None."""
        return self._typed(column, call("inverse", self._fitted("inverse"), column, value))

    def vocabulary(self, column: str, *, limit: int | None = None) -> Vocabulary:
        """The values behind an output's ids, with their counts."""
        options = engine_options({"limit": limit})
        found = cast(Vocabulary, call("vocabulary", self._fitted("vocabulary"), column, options))
        return {**found, "values": cast(list[object], self._typed(column, found["values"]))}

    def explain(self, dataset: Dataset | Source, **options: Unpack[WriteOptions]) -> dict[str, object]:
        """The plan for fitting, unless it is fitted, and then for `to_parquet` with these options. It reads no rows."""
        plan = call("explain", self._fit or self._start, as_dataset(dataset)._remote, engine_options(options))
        return cast(dict[str, object], plan)

    @property
    def output_schema(self) -> list[Column]:
        """Each output's `name`, `type`, `tags` and `properties`."""
        return self._describe("output_schema")["outputSchema"]

    def embedding_sizes(self) -> dict[str, EmbeddingSize]:
        """The `cardinality` and a suggested `dimension` for each output that holds ids."""
        return self._describe("embedding_sizes")["embeddingSizes"]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_converters": None}

    def _take(self, fit: Fit) -> Report:
        self._fit, self._converters = fit, None
        return finished(fit.answer)

    def _fitted(self, use: str) -> Remote:
        if self._fit is None:
            remedy = "Call workflow.fit(dataset) first, or use Workflow.load."
            raise MillraceError(f"{use} needs a fitted workflow. {remedy}", "usage")
        return self._fit

    def _typed(self, column: str, keys: object) -> object:
        return typed_keys(keys, cast(DataType | None, call("keyType", self._fit, column)))

    def _describe(self, use: str) -> _Description:
        return cast(_Description, call("describeWorkflow", self._fitted(use)))

    def _prepared(self) -> _RowConverters:
        call("prepare", self._fitted("Serving rows"))
        description = self._describe("Serving rows")
        to_ticks = tick_converter(description["inputs"])
        to_engine = (lambda row: to_ticks(_record(row))) if to_ticks else _record
        self._converters = _RowConverters(to_engine, row_converter(description["outputSchema"]))
        return self._converters
