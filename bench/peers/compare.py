"""Checks that two outputs agree row by row: ids exactly, floats to float32's precision.

Usage: compare.py <dir> <dir> [--any-order]
"""

import filecmp
import glob
import sys

import duckdb

outputs = [
    sorted(glob.glob(f"{glob.escape(folder)}/part-*.parquet")) or [f"{folder}/out.parquet"] for folder in sys.argv[1:3]
]
if len(outputs[0]) == len(outputs[1]) and all(filecmp.cmp(*pair, shallow=False) for pair in zip(*outputs)):
    sys.exit()

db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
db.execute("SET enable_progress_bar = false")
for name, files in zip("ab", outputs):
    db.read_parquet(files).create_view(name)

columns = {name: kind for name, kind, *_ in db.execute("DESCRIBE a").fetchall()}
if columns != {name: kind for name, kind, *_ in db.execute("DESCRIBE b").fetchall()}:
    sys.exit("The outputs have different columns or types.")
if db.execute("SELECT (SELECT count(*) FROM a) != (SELECT count(*) FROM b)").fetchone()[0]:
    sys.exit("The outputs have different numbers of rows.")
if "--any-order" in sys.argv:
    # Floats come last, so that rows whose last digits differ still line up.
    order = ", ".join(f'"{name}"' for name in sorted(columns, key=lambda name: columns[name] in ("FLOAT", "DOUBLE")))
    for name, files in zip("ab", outputs):
        db.read_parquet(files).order(order).create_view(name)


def differs(name, kind):
    a, b = f'a."{name}"', f'b."{name}"'
    close = (
        f" AND NOT coalesce(abs({a} - {b}) <= 1e-6 * greatest(abs({b}), 1), false)"
        if kind in ("FLOAT", "DOUBLE")
        else ""
    )
    return f"({a} IS DISTINCT FROM {b}{close})"


def are_only_swapped(tests):
    """Floats that differ in their last digit may sort differently. Each row out of line must then have its own match."""
    differ = " OR ".join(tests)
    for name in "ab":
        db.execute(f"CREATE TABLE odd_{name} AS SELECT {name}.* FROM a POSITIONAL JOIN b WHERE {differ}")
    matches = (
        f"SELECT count(*), count(DISTINCT a.rowid), count(DISTINCT b.rowid) FROM odd_a a, odd_b b WHERE NOT ({differ})"
    )
    return set(db.execute(matches).fetchone()) == set(db.execute("SELECT count(*) FROM odd_a").fetchone())


tests = [differs(*column) for column in columns.items()]
counts = db.execute(f"SELECT {', '.join(f'count_if({test})' for test in tests)} FROM a POSITIONAL JOIN b").fetchone()
wrong = {name: count for name, count in zip(columns, counts) if count}
if wrong and not ("--any-order" in sys.argv and max(counts) <= 1000 and are_only_swapped(tests)):
    sys.exit(f"Rows that differ, by column: {wrong}")
