"""Durations and times of day. The engine holds both as whole numbers of ticks, in their column's unit."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time, timedelta
from typing import cast

from ._errors import MillraceError
from ._types import DataType, Field

_Converter = Callable[[object], object]
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def tick_unit(data_type: DataType) -> str | None:
    return data_type["unit"] if data_type["kind"] == "time" else data_type.get("duration")


def from_ticks(ticks: int, data_type: DataType) -> object:
    """A `timedelta` or a `time`. The ticks stay as they are if that could not hold them exactly."""
    microseconds, rest = divmod(ticks * _NANOSECONDS[cast(str, tick_unit(data_type))], 1000)
    try:
        span = timedelta(microseconds=microseconds)
    except OverflowError:
        return ticks
    if data_type["kind"] == "time":
        return ticks if rest or span.days else (datetime.min + span).time()
    return ticks if rest else span


def _duration_nanoseconds(value: object) -> int | None:
    if isinstance(value, timedelta):
        # pandas' Timedelta has the digits below a microsecond apart.
        return value // timedelta(microseconds=1) * 1000 + cast(int, getattr(value, "nanoseconds", 0))
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.timedelta64) and not numpy.isnat(value):
        # Whole seconds first, since int64 holds only 292 years of nanoseconds.
        seconds, rest = divmod(value, numpy.timedelta64(1, "s"))
        return int(seconds) * 10**9 + int(rest // numpy.timedelta64(1, "ns"))
    return None


def _time_nanoseconds(value: object) -> int | None:
    if not isinstance(value, time) or value.tzinfo:
        return None
    return _duration_nanoseconds(datetime.combine(datetime.min, value) - datetime.min)


def _to_ticks(name: str, data_type: DataType) -> _Converter | None:
    """Values of any other kind pass through, for the engine to read or refuse."""
    if data_type["kind"] == "struct":
        return tick_converter(data_type["fields"])
    if data_type["kind"] == "list":
        convert = _to_ticks(name, data_type["element"])
        return convert and (lambda items: _each(convert, items))
    if not (unit := tick_unit(data_type)):
        return None
    measure = _time_nanoseconds if data_type["kind"] == "time" else _duration_nanoseconds

    def to_ticks(value: object) -> object:
        if (nanoseconds := measure(value)) is None:
            return value
        ticks, rest = divmod(nanoseconds, _NANOSECONDS[unit])
        if rest:
            finding = f'Field "{name}" was fitted in whole {unit}, and {value!r} is finer than that'
            raise MillraceError(f"{finding}. Round it first.", "data")
        return ticks

    return to_ticks


def _each(convert: _Converter, items: object) -> object:
    is_list = isinstance(items, list | tuple) or getattr(items, "ndim", 0) > 0
    return list(map(convert, cast(Sequence[object], items))) if is_list else items


def tick_converter(fields: Sequence[Field]) -> _Converter | None:
    """Gives a copy of a row with ticks for its durations and times of day. None if the fields have no such type."""
    converters = {field["name"]: convert for field in fields if (convert := _to_ticks(field["name"], field["type"]))}

    def convert_row(row: object) -> object:
        if not isinstance(row, Mapping):
            return row
        return {**row, **{name: convert(row[name]) for name, convert in converters.items() if name in row}}

    return convert_row if converters else None
