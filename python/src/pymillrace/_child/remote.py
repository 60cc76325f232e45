"""Objects in the child. Each knows how it was made, so that another process, or a new child, can make it again."""

import os
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._errors import MillraceError
from .engine import Engine, current_engine
from .temporary import Temporary, is_starting_process


class _Recipe(NamedTuple):
    method: str
    args: Sequence[object]
    cwd: str
    # For something in storage, what was found there.
    fingerprint: object = None


def _ids(engine: Engine, args: Sequence[object]) -> list[object]:
    return [arg.id_in(engine) if isinstance(arg, Remote) else arg for arg in args]


def call(method: str, *args: object) -> object:
    engine = current_engine()
    return engine.call(method, _ids(engine, args))


class Remote:
    """A Dataset or Workflow in the child, which never changes, and is released with this object."""

    _engine: Engine | None = None

    def __init__(self, method: str, *args: object) -> None:
        recipe = _Recipe(method, args, os.getcwd())
        self.answer = self._make(current_engine(), recipe)
        is_stored = method in ("open", "load")
        self._recipe: _Recipe | None = recipe._replace(fingerprint=self.answer if is_stored else None)

    def id_in(self, engine: Engine) -> int:
        if self._engine is not engine:
            if self._recipe is None:
                raise MillraceError(
                    "This fit is in an engine that has ended, or that is another process's. Fit the workflow again, "
                    "or save it and use Workflow.load.",
                    "usage",
                )
            self._make(engine, self._recipe)
        return self._id

    def share(self) -> None:
        """Makes sure that a process which is forked after this call can use it."""
        for arg in self._recipe.args if self._recipe else ():
            if isinstance(arg, Remote):
                arg.share()

    def __getstate__(self) -> dict[str, object]:
        return {"_recipe": self._recipe}

    def _make(self, engine: Engine, recipe: _Recipe) -> object:
        object_id = next(engine.ids)
        release = weakref.finalize(self, engine.release, object_id)
        try:
            # A pickle may come from a machine with other folders.
            cwd = recipe.cwd if os.path.isdir(recipe.cwd) else None
            answer = engine.call(recipe.method, [object_id, *_ids(engine, recipe.args)], cwd)
            if recipe.fingerprint not in (None, answer):
                raise MillraceError(f"{recipe.args[0]} has changed since it was opened. Open it again.", "data")
        except BaseException:
            release()
            raise
        self._id, self._engine = object_id, engine
        return answer


class Fit(Remote):
    """A fitted workflow. Fitting again would take long, so it reaches another process by being saved."""

    def __init__(self, options: Mapping[str, object], method: str, *args: object) -> None:
        super().__init__(method, *args)
        self._options = options
        # An update goes on reading the tables of the fit that it started from.
        self._start = args[0]
        if method != "load":
            self._recipe = None

    def share(self) -> None:
        if self._recipe is None:
            self._save_copy()

    def __getstate__(self) -> dict[str, object]:
        self.share()
        # A pickle may outlast the folder that the workflow was loaded from.
        if self._recipe and self._recipe.fingerprint and not is_starting_process():
            self._save_copy()
        return {**super().__getstate__(), "_options": self._options}

    def _save_copy(self) -> None:
        copy = Temporary()
        call("save", self, copy)
        self._recipe = _Recipe("load", (copy, self._options), os.getcwd())
