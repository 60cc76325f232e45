"""The shapes of options and results. The engine checks the options, and docs/api.md explains them."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, Protocol, TypedDict

Location = str | os.PathLike[str]
Row = dict[str, object]


class ArrowStream(Protocol):
    """A pandas, Polars or Arrow table, a DuckDB relation, or anything else that exports Arrow batches."""

    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


class ClusterOptions(TypedDict):
    redis: str
    scratch: NotRequired[Location]
    wait_for_workers: NotRequired[float]


class ExecutionOptions(TypedDict, total=False):
    memory: int | str | None
    threads: int | None
    scratch: Location | None
    device: Literal["auto", "cpu", "gpu"]
    device_memory: float | str
    gpu: int
    allow_software_gpu: bool
    plugins: Sequence[Location] | None
    cluster: ClusterOptions


class OpenOptions(TypedDict, total=False):
    format: Literal["parquet", "csv", "tsv", "jsonl", "arrow", "plink", "delta", "iceberg"]
    table_version: int | str
    delimiter: str
    quote: str
    escape: str
    header: bool
    names: str | Sequence[str]
    skip_rows: int
    empty_rows: Literal["keep", "skip"]
    nulls: str | Sequence[str]
    types: Mapping[str, str]
    decimal: Literal[".", ","]
    date_order: str
    encoding: str


class WriteOptions(ExecutionOptions, total=False):
    overwrite: bool
    append: bool
    compression: str
    files: int
    shuffle: bool | int
    seed: int
    partition_by: str | Sequence[str]
    split: Mapping[str, float | str]
    split_by: str | Sequence[str]
    split_input: bool


class Shard(TypedDict):
    index: int
    count: int


class BatchOptions(ExecutionOptions, total=False):
    shuffle: bool | int
    seed: int
    shard: Shard
    drop_last: bool
    prefetch: int | str


class DataType(TypedDict):
    kind: str
    element: NotRequired["DataType"]
    size: NotRequired[int]
    fields: NotRequired[list["Field"]]
    utc: NotRequired[bool]
    unit: NotRequired[str]
    duration: NotRequired[str]


class Field(TypedDict):
    name: str
    type: DataType


class Column(Field):
    tags: list[str]
    properties: dict[str, object]


class EmbeddingSize(TypedDict):
    cardinality: int
    dimension: int


class Vocabulary(TypedDict):
    size: int
    values: list[object]
    counts: list[int]
    ids: list[int]
    nullCount: int
    outOfVocabularyCount: int


class Report(TypedDict):
    """What a job did, with the keys that `--json` prints."""

    rows: int
    seconds: float
    bytesRead: int
    spilledBytes: int
    peakMemoryBytes: int
    tasks: dict[str, int]
    stages: list[dict[str, object]]
    workers: list[dict[str, object]]
    device: dict[str, object]
    deviceChoice: NotRequired[str]
    warnings: list[str]
    targetEncoding: NotRequired[object]
    cardinalities: NotRequired[object]


def engine_options(options: Mapping[str, object]) -> dict[str, object]:
    """Options under the engine's camelCase names. None stands for the default."""
    named = {_camel_case(name): value for name, value in options.items() if value is not None}
    # Other mappings have the names of columns or parts for keys.
    if isinstance(cluster := named.get("cluster"), Mapping):
        named["cluster"] = engine_options(cluster)
    return named


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.capitalize() for word in others)
