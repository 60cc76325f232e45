"""Batches of tensors for PyTorch."""

import itertools
import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import torch
from torch.utils.data import IterableDataset, get_worker_info

from ._child.remote import call
from ._dataset import Dataset
from ._epochs import Epochs
from ._errors import MillraceError
from ._tables import elements
from ._types import DataType, ExecutionOptions, Location

Batch = dict[str, torch.Tensor]

_NO_TENSOR = ("string", "binary", "fixedBinary", "decimal", "struct", "null")


def _makes_tensor(data_type: DataType, is_outermost: bool = True) -> bool:
    if data_type["kind"] != "list":
        return data_type["kind"] not in _NO_TENSOR
    return (is_outermost or "size" in data_type) and _makes_tensor(data_type["element"], is_outermost=False)


def _tensor_columns(dataset: Dataset) -> list[str]:
    types = {column["name"]: column["type"] for column in dataset.schema}
    for name, data_type in types.items():
        if not _makes_tensor(data_type):
            remedy = "Encode it, or leave it out with `columns`."
            raise MillraceError(f'The {data_type["kind"]} column "{name}" makes no tensor. {remedy}', "usage")
    return list(types)


def _tensor(array: pa.Array, shape: Sequence[int]) -> torch.Tensor:
    # A copy, since Arrow's memory is read-only and a tensor's is not.
    return torch.from_numpy(array.to_numpy(zero_copy_only=False, writable=True)).reshape(shape)


def _tensors(batch: pa.RecordBatch) -> Batch:
    tensors: Batch = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        key, array = name, column
        if isinstance(column, pa.ListArray):
            tensors[f"{name}__offsets"] = _tensor(column.offsets, [-1]).long() - column.offsets[0].as_py()
            key, array = f"{name}__values", column.flatten()
        array, shape = elements(array)
        if pa.types.is_temporal(array.type):
            array = array.view(f"int{array.type.bit_width}")
        if array.null_count and not pa.types.is_floating(array.type):
            tensors[f"{name}__valid"] = _tensor(array.is_valid(), shape)
            array = array.fill_null(False if pa.types.is_boolean(array.type) else 0)
        tensors[key] = _tensor(array, shape)
    return tensors


def _process_group() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None


def _joined_at(batches: Iterator[pa.RecordBatch], last: int) -> Iterator[pa.RecordBatch]:
    """Adds the row that may follow batch number `last` to that batch."""
    yield from itertools.islice(batches, last)
    tail = list(itertools.islice(batches, 2))
    if [batch.num_rows for batch in tail[1:]] == [1]:
        tail = pa.Table.from_batches(tail).combine_chunks().to_batches()
    yield from tail
    yield from batches


class BatchDataset(IterableDataset[Batch]):
    """Dicts of tensors, `size` rows at a time. Use it with `DataLoader(batches, batch_size=None)`, or on its own.

    Each pass is an epoch, which has every row once across the loader's workers and the ranks, in a new order unless
    `shuffle` is False. `shuffle` may also be the seed. `rank` and `world_size` default to `torch.distributed`'s.
    `memory`, `threads` and `scratch` are for a Dataset with no workflow.
    """

    _inherited_ranks: tuple[int, int] | None = None
    _passes = 0

    def __init__(
        self,
        features: Dataset,
        size: int = 8192,
        *,
        shuffle: bool | int = True,
        seed: int = 0,
        columns: Sequence[str] | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        scratch: Location | None = None,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise MillraceError("Give both rank and world_size, or neither.", "usage")
        self._given_ranks = None if rank is None or world_size is None else (rank, world_size)
        rank, world_size = self._ranks()
        if not 0 <= rank < world_size:
            raise MillraceError(f"rank is {rank}, but must be from 0 to world_size - 1.", "usage")
        chosen = features if columns is None else features.select(*columns)
        self._columns = _tensor_columns(chosen)
        # To choose among a workflow's outputs, the engine would first write them all to scratch.
        outputs = {column["name"] for column in features.schema} if features._has_workflow else set()
        self._features = features if outputs.issuperset(self._columns) else chosen
        self._features._remote.share()
        self._size, self._drop_last = size, drop_last
        self._seed = (seed if shuffle else None) if isinstance(shuffle, bool) else shuffle
        self._options: ExecutionOptions = {"memory": memory, "threads": threads, "scratch": scratch}
        self._rows = features.count(**self._options) if world_size > 1 else None
        self._epochs = Epochs()

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, which decides its order: to resume, or to keep ranks in step."""
        self._epochs.set_next(self._ranks()[0], int(epoch))

    def __iter__(self) -> Iterator[Batch]:
        info = get_worker_info()
        # A loader draws one seed for the workers that it starts. Those that persist keep it, and count their passes.
        worker, workers, base_seed = (info.id, info.num_workers, info.seed - info.id) if info else (0, 1, 0)
        self._passes += 1
        epoch = self._epochs.join(self._ranks()[0], f"{base_seed} {workers} {self._passes}", worker, workers)
        return self._epoch(epoch, worker, workers)

    def __getstate__(self) -> dict[str, object]:
        # A spawned worker is in no process group.
        return {**self.__dict__, "_inherited_ranks": _process_group() or self._inherited_ranks}

    def _ranks(self) -> tuple[int, int]:
        """Asked at each pass, since a launcher may make the process group after the dataset."""
        known = self._given_ranks or _process_group() or self._inherited_ranks
        # torchrun sets these.
        return known or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    def _epoch(self, epoch: int, worker: int, workers: int) -> Iterator[Batch]:
        if workers > 1:
            call("share", workers)
        rank, world_size = self._ranks()
        shards = world_size * workers
        if world_size > 1 and self._rows is None:
            self._rows = self._features.count(**self._options)
        batches: Iterator[pa.RecordBatch] = self._features.batches(
            self._size,
            shuffle=False if self._seed is None else self._seed + epoch,
            shard={"index": rank * workers + worker, "count": shards},
            drop_last=self._drop_last,
            **self._options,
        )
        # Shards differ by a row. A rank that got a step more for it would wait for the others for ever.
        if self._rows is not None:
            steps, left_over = divmod(self._rows // shards, self._size)
            if self._drop_last and left_over == self._size - 1:
                batches = itertools.islice(batches, steps)
            elif not self._drop_last and left_over == 0 and steps > 0:
                batches = _joined_at(batches, steps - 1)
        for batch in batches:
            yield _tensors(batch.select(self._columns))
