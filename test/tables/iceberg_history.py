"""Writes a seeded history with pyiceberg, and prints each snapshot's rows as it reads them. Arguments: FOLDER SEED."""

import json
import os
import random as randomness
import sys

from canonical import rows_of
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType, StringType
from random_rows import random_rows

folder, seed = sys.argv[1], int(sys.argv[2])
random = randomness.Random(seed)
os.makedirs(folder)
catalog = SqlCatalog("test", uri=f"sqlite:///{folder}.db", warehouse=f"file://{folder}")
catalog.create_namespace("tests")
properties = {"format-version": 2 - seed % 2}
table = catalog.create_table("tests.t", random_rows(random, [0]).schema, f"file://{folder}", properties=properties)
extra, renamed, ids = [], {}, iter(range(10**6))


def new_rows():
    rows = random_rows(random, [next(ids) for _ in range(random.randint(3, 12))], extra)
    return rows.rename_columns(renamed)


def append():
    table.append(new_rows())


def add_column():
    extra.append(f"extra{len(extra)}")
    table.update_schema().add_column(extra[-1], LongType()).commit()
    append()


def replace_column():
    """The new column has the old one's name, and none of its values."""
    table.update_schema().delete_column(("point", "y")).delete_column("note").commit()
    table.update_schema().add_column(("point", "y"), StringType()).add_column("note", StringType()).commit()
    append()


def rename_column():
    renamed["tags"] = "labels"
    table.update_schema().rename_column("tags", "labels").commit()
    append()


def partition_by(name):
    table.update_spec().add_identity(name).commit()
    append()


steps = [append] * 2 + [
    add_column,
    replace_column,
    rename_column,
    lambda: partition_by("day"),
    lambda: partition_by("place"),
    lambda: table.delete(f"id IN ({random.randrange(5)}, {random.randrange(5, 20)})"),
    lambda: table.overwrite(new_rows(), overwrite_filter=f"id < {random.randrange(1, 9)}"),
]
random.shuffle(steps)
for step in [append, append, *steps, append]:
    step()

snapshots = [snapshot.snapshot_id for snapshot in table.snapshots()]
print(json.dumps([{"version": str(id), "rows": rows_of(table.scan(snapshot_id=id).to_arrow())} for id in snapshots]))
