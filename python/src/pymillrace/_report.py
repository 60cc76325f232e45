import os
import sys
import warnings
from typing import TypedDict, cast

from ._errors import MillraceWarning
from ._types import Report
from ._wording import in_python


class _Warned(TypedDict):
    result: object
    warnings: list[str]


def result_of(answer: object) -> object:
    """The result of a call that gives no report, once its input's warnings have been raised."""
    warned = cast(_Warned, answer)
    for message in warned["warnings"]:
        warn(in_python(message))
    return warned["result"]


def finished(answer: object) -> Report:
    """A job's report, once its warnings have been raised."""
    report = cast(Report, answer)
    report["warnings"] = list(map(in_python, report["warnings"]))
    for message in report["warnings"]:
        warn(message)
    return report


def warn(message: str) -> None:
    """Raises a warning at the first line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MillraceWarning, stacklevel=level)
