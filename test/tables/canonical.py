"""Spells rows so that those of different readers can be compared. Given folders of Parquet files, it prints theirs."""

import datetime as dt
import glob
import json
import math
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq


def spell(value):
    if isinstance(value, dict):
        return {name: spell(field) for name, field in value.items()}
    if isinstance(value, (list, tuple)):
        return [spell(item) for item in value]
    if isinstance(value, dt.datetime):
        utc = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
        return utc.isoformat(timespec="microseconds")
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, dt.date) or (isinstance(value, int) and abs(value) > 2**53):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value


def rows_of(table: pa.Table):
    return [spell(row) for row in table.to_pylist()]


if __name__ == "__main__":
    files = [sorted(glob.glob(f"{glob.escape(folder)}/*.parquet")) for folder in sys.argv[1:]]
    print(json.dumps([[row for path in paths for row in rows_of(pq.ParquetFile(path).read())] for paths in files]))
