from typing import Generic, TypeVar

_Item_co = TypeVar("_Item_co", covariant=True)

class IterableDataset(Generic[_Item_co]): ...

class WorkerInfo:
    id: int
    num_workers: int
    seed: int

def get_worker_info() -> WorkerInfo | None: ...
