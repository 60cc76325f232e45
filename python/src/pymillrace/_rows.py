"""Gives the values of a row their Python types, where JSON has none or cannot tell 1.0 from 1."""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import cast

from ._ticks import from_ticks, tick_unit
from ._types import DataType, Field, Row

_Converter = Callable[[object], object]
_MICROSECOND_TEXT = len("1970-01-01T00:00:00.000000")


def _instant(value: object, is_utc: bool) -> object:
    # The engine gives text if there are digits below a millisecond. It stays text if `datetime` would drop any.
    if isinstance(value, str) and value[0].isdigit() and not value[_MICROSECOND_TEXT:].strip("0Z"):
        value = datetime.fromisoformat(value)
    return value.replace(tzinfo=None) if isinstance(value, datetime) and not is_utc else value


def _converter(data_type: DataType) -> _Converter | None:
    if tick_unit(data_type):
        return lambda ticks: from_ticks(cast(int, ticks), data_type)
    match data_type["kind"]:
        case "float16" | "float32" | "float64":
            return cast(_Converter, float)
        case "decimal":
            return cast(_Converter, Decimal)
        case "date":
            return lambda value: value.date() if isinstance(value, datetime) else value
        case "timestamp":
            return lambda value: _instant(value, data_type["utc"])
        case "struct":
            return cast(_Converter, row_converter(data_type["fields"]))
        case "list" if convert := _converter(data_type["element"]):
            return lambda values: [None if item is None else convert(item) for item in cast(list[object], values)]
    return None


def row_converter(fields: Sequence[Field]) -> Callable[[Row], Row]:
    converters = [(field["name"], convert) for field in fields if (convert := _converter(field["type"]))]

    def convert_row(row: Row) -> Row:
        for name, convert in converters:
            if (value := row[name]) is not None:
                row[name] = convert(value)
        return row

    return convert_row


def typed_keys(found: object, key_type: DataType | None) -> object:
    """A vocabulary's value, or lists of them."""
    convert = _converter(key_type) if key_type else None

    def typed(item: object) -> object:
        if isinstance(item, list):
            return list(map(typed, item))
        return convert(item) if convert and item is not None else item

    return typed(found) if convert else found
