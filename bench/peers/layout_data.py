"""A table in one of the layouts of bench/layouts.js. Usage: layout_data.py <name> <out>"""

import os
import sys
from collections.abc import Callable

import numpy as np
import polars as pl
import pyarrow.parquet as pq

rng = np.random.default_rng(1)


def numbers(rows: int, columns: int) -> pl.DataFrame:
    values = pl.DataFrame(rng.standard_normal((rows, columns)), schema=[f"x{at}" for at in range(columns)])
    return values.select(pl.when(pl.all().abs() % 0.01 > 0.001).then(pl.all()))


def small_files(out: str, files: int = 300, rows: int = 2_000_000) -> None:
    os.mkdir(out)
    for at, part in enumerate(numbers(rows, 20).iter_slices(rows // files + 1)):
        pq.write_table(part.to_arrow(), f"{out}/{at:03}.parquet")


def with_text(rows: int) -> pl.DataFrame:
    users = pl.Series(rng.integers(0, 1_000_000, rows))
    return numbers(rows, 2).with_columns(user=users, login="user-" + users.cast(pl.String))


WRITERS: dict[str, Callable[[str], None]] = {
    "small-files": small_files,
    "arrow": lambda out: with_text(8_000_000).write_ipc(out),
    "csv": lambda out: numbers(750_000, 20).write_csv(out),
    "wide-csv": lambda out: numbers(30_000, 800).write_csv(out, float_precision=4),
    "wide-parquet": lambda out: pq.write_table(numbers(100_000, 500).to_arrow(), out),
}

name, out = sys.argv[1:]
WRITERS[name](out + ".tmp")
os.replace(out + ".tmp", out)
