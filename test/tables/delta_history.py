"""Writes a seeded history with deltalake, and prints each version's rows as it reads them. Arguments: FOLDER SEED."""

import json
import random as randomness
import sys

import pyarrow as pa
from canonical import rows_of
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from random_rows import random_rows

folder, random = sys.argv[1], randomness.Random(int(sys.argv[2]))
partitions = [["day"], ["place", "day"], []][int(sys.argv[2]) % 3]
extra, ids = [], iter(range(10**6))


def append(mode="append", **options):
    rows = random_rows(random, [next(ids) for _ in range(random.randint(3, 12))], extra)
    write_deltalake(folder, rows, mode=mode, partition_by=partitions or None, **options)


def add_column():
    extra.append(f"extra{len(extra)}")
    append(schema_mode="merge")


def merge():
    rows = random_rows(random, [random.randrange(20), next(ids) + 20 + 10**6], extra)
    merger = DeltaTable(folder).merge(rows, "old.id = new.id", source_alias="new", target_alias="old")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


steps = [append] * 4 + [
    add_column,
    merge,
    lambda: DeltaTable(folder).delete(f"id % 4 = {random.randrange(4)}"),
    lambda: DeltaTable(folder).update({"note": "'changed'"}, predicate=f"id % 5 = {random.randrange(5)}"),
    lambda: DeltaTable(folder).optimize.compact(),
    lambda: DeltaTable(folder).create_checkpoint(),
]
random.shuffle(steps)
for step in [append, append, *steps, append]:
    step()


def read(version):
    query = QueryBuilder().register("t", DeltaTable(folder, version=version))
    return rows_of(pa.table(query.execute("SELECT * FROM t").read_all()))


print(json.dumps([{"version": str(at), "rows": read(at)} for at in range(DeltaTable(folder).version() + 1)]))
