"""Shows a job's progress in a terminal or a notebook, and nowhere else."""

import sys
import time
import warnings
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from tqdm.auto import tqdm

# Work that ends sooner than this shows nothing.
_QUIET_SECONDS = 0.5
_FORMAT = "{l_bar}{bar}| {remaining} left"


class Progress(TypedDict):
    stage: str
    fraction: float


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    def __init__(self) -> None:
        self._shown_from = time.monotonic() + _QUIET_SECONDS
        self._stage = ""
        self._bar: tqdm | None = None

    def update(self, progress: Progress) -> None:
        if time.monotonic() < self._shown_from or not _is_watched():
            return
        if self._bar is None or progress["stage"] != self._stage:
            self.close()
            with warnings.catch_warnings():
                # In a notebook without ipywidgets it warns, and then draws a bar of text, which serves.
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm
            self._stage = progress["stage"]
            self._bar = tqdm(desc=self._stage, total=1, initial=progress["fraction"], leave=False, bar_format=_FORMAT)
        self._bar.update(progress["fraction"] - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
