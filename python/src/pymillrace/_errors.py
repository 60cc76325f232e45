import os
import sys
import warnings
from collections.abc import Iterable
from typing import Literal

ErrorCode = Literal["usage", "data", "memory", "storage", "device", "cluster", "aborted", "internal"]


class MillraceError(Exception):
    """A failure, whose message names the cause and the remedy. `code` says what kind it is."""

    __module__ = "pymillrace"

    # DataLoader rebuilds a worker's exception from a message alone.
    def __init__(self, message: str, code: ErrorCode = "internal") -> None:
        super().__init__(message)
        self.code = code


class MillraceWarning(UserWarning):
    """One of the warnings in a job's report."""

    __module__ = "pymillrace"


def warn(messages: Iterable[str]) -> None:
    """Raises warnings at the first line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, MillraceWarning, stacklevel=level)
