"""Inputs of awkward shapes, written by pyarrow. Usage: shapes.py <shape> <size> <out>"""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
rng = np.random.default_rng(1)


def strings(rows, out):
    """One column of 32-byte keys. Two thirds of the rows are distinct, and the rest repeat them, some very often."""
    distinct = rows * 2 // 3
    keys = np.concatenate([np.arange(distinct), (rng.random(rows - distinct) ** 6 * distinct).astype(np.int64)]).astype(
        np.uint64
    )
    rng.shuffle(keys)
    with pq.ParquetWriter(out, pa.schema({"key": pa.string()})) as writer:
        for block in np.array_split(keys, max(1, rows // 1_000_000)):
            words = np.stack([block * np.uint64(0x9E3779B97F4A7C15), block * np.uint64(0xC2B2AE3D27D4EB4F)], axis=1)
            digits = HEX[
                ((words[:, :, None] >> np.arange(60, -4, -4, dtype=np.uint64)) & np.uint64(15)).astype(np.uint8)
            ]
            offsets = np.arange(0, 32 * len(block) + 1, 32, dtype=np.int32)
            writer.write_table(
                pa.table({"key": pa.StringArray.from_buffers(len(block), pa.py_buffer(offsets), pa.py_buffer(digits))})
            )


def integers(rows, out):
    """One column of int64 keys that are all distinct, in no order."""
    with pq.ParquetWriter(out, pa.schema({"key": pa.int64()})) as writer:
        for first in range(0, rows, 1_000_000):
            block = np.arange(first, min(rows, first + 1_000_000), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            writer.write_table(pa.table({"key": (block ^ (block >> np.uint64(29))).view(np.int64)}))


def table(width, rows):
    return pa.table(
        {f"{prefix}{at}": rng.integers(0, 50, rows, dtype=np.int32) for prefix in "CI" for at in range(width // 2)}
    )


def files(count, out):
    os.makedirs(out, exist_ok=True)
    for at in range(count):
        pq.write_table(table(10, 200), f"{out}/{at}.parquet")


def columns(count, out):
    pq.write_table(table(count, 5000), out, row_group_size=500)


def floats(rows, out):
    pq.write_table(pa.table({"x": rng.random(rows)}), out, use_dictionary=False)


def short(count, out):
    """So few rows that the time is that of the columns."""
    pq.write_table(table(count, 200), out, row_group_size=100)


shape, size, out = sys.argv[1:]
SHAPES = {make.__name__: make for make in (strings, integers, files, columns, short, floats)}
SHAPES[shape](int(size), out + ".tmp")
os.replace(out + ".tmp", out)
