"""JSON as the child reads and writes it. packages/bridge/src/values.ts is the other side."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import cast

from .._errors import MillraceError

_TAG = "\0"
_UNTAG: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "bytes": bytes.fromhex,
    "instant": datetime.fromisoformat,
}


def _plain(value: object) -> object:
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.ndarray):
        return list(value) if value.dtype.kind in "mM" else value.tolist()
    # Their `tolist` gives a bare integer for nanoseconds.
    if numpy and isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.timedelta64) and numpy.isnat(value):
        return None
    if numpy and isinstance(value, numpy.generic) and not isinstance(value, numpy.timedelta64):
        return value.tolist()
    if pandas and isinstance(value, pandas.Series):
        return list(value)
    match value:
        case date():
            return value.isoformat()
        case Decimal():
            return None if value.is_nan() else format(value, "f")
        case bytes() | bytearray() | memoryview():
            return {_TAG: ["bytes", value.hex()]}
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return dict(value)
        case Sequence():
            return list(value)
    raise TypeError(f"{value!r} is a {type(value).__name__}")


def _untagged(record: dict[str, object]) -> object:
    if _TAG not in record:
        return record
    kind, text = cast(list[str], record[_TAG])
    try:
        return _UNTAG[kind](text)
    except ValueError:
        # An instant outside the years that `datetime` has.
        return text


_encode = json.JSONEncoder(separators=(",", ":"), default=_plain).encode
_decode = json.JSONDecoder().decode
_decode_tags = json.JSONDecoder(object_hook=_untagged).decode


def encode(message: Mapping[str, object]) -> bytes:
    try:
        return (_encode(message) + "\n").encode()
    except (TypeError, ValueError) as error:
        remedy = "Give numbers, text, bytes, dates, decimals, lists and dicts. A timedelta or a time needs a column of its type."
        raise MillraceError(f"Millrace cannot take this value: {error}. {remedy}", "usage") from None


def decode(line: bytes) -> dict[str, object]:
    text = line.decode()
    return cast(dict[str, object], _decode_tags(text) if '"\\u0000"' in text else _decode(text))
