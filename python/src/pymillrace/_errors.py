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
