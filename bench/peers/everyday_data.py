"""A table of visits, or the users that it refers to. Usage: everyday_data.py <visits|users> <rows> <out>"""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

USERS = 1_000_000
rng = np.random.default_rng(1)


def skewed(rows: int, keys: int) -> np.ndarray:
    return np.minimum((1 + rng.random(rows) * ((keys + 1.0) ** -0.1 - 1)) ** -10, keys).astype(np.int64)


def labelled(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pc.cast(pa.array(numbers), pa.string()), "")


def visits(rows: int) -> pa.Table:
    users, lengths = rng.integers(0, USERS, rows), rng.integers(0, 7, rows)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return pa.table(
        {
            "user_id": 10**10 + 7919 * users,
            "login": labelled("user-", users),
            "city": labelled("city ", skewed(rows, 3000)),
            "category": rng.integers(0, 40, rows).astype(np.int32),
            "item": skewed(rows, 500_000),
            "price": pa.array(rng.lognormal(2, 1, rows), mask=rng.random(rows) < 0.1),
            "score": rng.normal(0, 1, rows),
            "tags": pa.ListArray.from_arrays(offsets, rng.integers(0, 5000, offsets[-1]).astype(np.int32)),
            "amount": pa.array(rng.integers(0, 10**8, rows) / 100).cast(pa.decimal128(12, 2)),
        }
    )


def users(rows: int) -> pa.Table:
    return pa.table(
        {
            "user_id": 10**10 + 7919 * rng.permutation(rows),
            "age": rng.integers(18, 90, rows).astype(np.int32),
            "segment": labelled("segment ", rng.integers(0, 30, rows)),
        }
    )


name, size, out = sys.argv[1:]
pq.write_table({"visits": visits, "users": users}[name](int(size)), out + ".tmp", row_group_size=1_000_000)
os.replace(out + ".tmp", out)
