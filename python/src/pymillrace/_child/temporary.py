"""Files that Python makes for the child to read."""

import atexit
import itertools
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import TypedDict

_folders: dict[int, str] = {}
_numbers = itertools.count()


def _remove(path: str, owner: int) -> None:
    # A forked process has a copy of its parent's objects, but the files are still in use.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


def process_folder() -> str:
    """This process's own folder. The child removes it if this process is killed."""
    pid = os.getpid()
    if pid not in _folders:
        _folders[pid] = tempfile.mkdtemp(prefix="pymillrace-")
        atexit.register(_remove, _folders[pid], pid)
    return _folders[pid]


def is_starting_process() -> bool:
    """Whether the pickle in hand is for a process that `multiprocessing` is starting, and so can refer to our files."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None


class _Pickled(TypedDict, total=False):
    path: Path
    files: dict[Path, bytes]


class Temporary(os.PathLike[str]):
    """A folder that lasts as long as this object. Its pickle holds its files."""

    def __init__(self) -> None:
        self.path = Path(process_folder(), str(next(_numbers)))
        self.path.mkdir()
        weakref.finalize(self, _remove, str(self.path), os.getpid())

    def __fspath__(self) -> str:
        return str(self.path)

    def __getstate__(self) -> _Pickled:
        if is_starting_process():
            return {"path": self.path}
        files = [file for file in self.path.rglob("*") if file.is_file()]
        return {"files": {file.relative_to(self.path): file.read_bytes() for file in files}}

    def __setstate__(self, state: _Pickled) -> None:
        if "path" in state:
            self.path = state["path"]
            return
        Temporary.__init__(self)
        for name, contents in state["files"].items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(contents)
