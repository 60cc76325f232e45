"""Numbers the passes over a dataset, so that all the workers of one pass shuffle alike."""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from typing import TypedDict, cast

from ._child.temporary import Temporary


class _Pass(TypedDict):
    key: str
    epoch: int
    workers: list[int]


class _State(TypedDict):
    next: int
    # Those that some of their workers have yet to join.
    passes: list[_Pass]


class Epochs:
    """A loader's workers get a new copy of the dataset for each pass, so the count is kept in a file for each rank."""

    def __init__(self) -> None:
        self._folder = Temporary()
        self._first = 0

    def set_next(self, rank: int, epoch: int) -> None:
        # For a rank that this process has yet to become, or to start.
        self._first = epoch
        with self._state(rank) as state:
            state["next"] = epoch

    def join(self, rank: int, key: str, worker: int, workers: int) -> int:
        """The epoch of the pass that `key` names. Passes may overlap, and a worker of one may never start."""
        with self._state(rank) as state:
            found = next(
                (each for each in state["passes"] if each["key"] == key and worker not in each["workers"]), None
            )
            if found is None:
                found = {"key": key, "epoch": state["next"], "workers": []}
                state["passes"].append(found)
                state["next"] += 1
            found["workers"].append(worker)
            if len(found["workers"]) == workers:
                state["passes"].remove(found)
        return found["epoch"]

    @contextlib.contextmanager
    def _state(self, rank: int) -> Iterator[_State]:
        with (self._folder.path / str(rank)).open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            text = file.read()
            state = cast(_State, json.loads(text)) if text else _State(next=self._first, passes=[])
            yield state
            file.truncate(0)
            json.dump(state, file)
