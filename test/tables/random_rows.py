"""Rows with the values that statistics get wrong: NaN, nulls, long text, fine times and large integers."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa

LONG = "x" * 70
COLUMNS = {
    "day": (pa.date32(), [dt.date(2024, 1, 1), dt.date(2024, 1, 2), dt.date(1969, 12, 31), None]),
    "place": (pa.string(), ["a b", "é/日", "x=y%20", None]),
    "note": (pa.string(), ["", "apple", LONG + "a", LONG + "z", LONG + "\U0001f600", "\U0001f600" * 40, None]),
    "score": (pa.float64(), [-1.5, -0.0, 0.1, 1e300, float("nan"), None]),
    "small": (pa.float32(), [0.1, 1.1, -3.3, None]),
    "big": (pa.int64(), [2**53 + 1, 2**53 + 3, -(2**62), 7, None]),
    "price": (pa.decimal128(20, 4), [Decimal("1234567890123456.0001"), Decimal("-0.0001"), None]),
    "at": (
        pa.timestamp("us", "UTC"),
        [dt.datetime(2024, 1, 1, 0, 0, 0, micros, dt.UTC) for micros in (0, 999, 1001)] + [None],
    ),
    "tags": (pa.list_(pa.string()), [[], ["a", None], None]),
    "point": (pa.struct([("x", pa.int32()), ("y", pa.string())]), [{"x": 1, "y": None}, {"x": None, "y": "b"}, None]),
}


def random_rows(random, ids, extra=()):
    """Each batch draws on few of a column's values, so that its bounds are narrow enough to rule it out."""
    columns = {"id": pa.array(ids, pa.int64())}
    for name, (kind, values) in COLUMNS.items():
        few = random.sample(values, random.randint(1, 2))
        columns[name] = pa.array([random.choice(few) for _ in ids], kind)
    for name in extra:
        columns[name] = pa.array([random.randint(0, 9) for _ in ids], pa.int64())
    return pa.table(columns)
