"""Writes a Criteo file again as other people's files are. Usage: variants.py <in> <variant> <out>"""

import os
import sys

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

GROUP_ROWS = 500_000


def changed(table, prefix, change):
    return pa.table(
        {name: change(table[name]) if name.startswith(prefix) else table[name] for name in table.column_names}
    )


def rewrite(source, out, change=lambda table: table, **options):
    file = pq.ParquetFile(source)
    groups = (change(file.read_row_group(group)) for group in range(file.num_row_groups))
    first = next(groups)
    with pq.ParquetWriter(out, first.schema, **options) as writer:
        writer.write_table(first, row_group_size=GROUP_ROWS)
        for table in groups:
            writer.write_table(table, row_group_size=GROUP_ROWS)


def with_duckdb(source, out):
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    db.read_parquet(source).write_parquet(out)


def wide_key(column):
    return pc.multiply(column.cast(pa.int64()), 0x1E3779B97F4A7C15)


def long_key(column):
    return pc.binary_join_element_wise("https://example.com/item", column, column, "/")


VARIANTS = {
    "plain": lambda source, out: rewrite(source, out, use_dictionary=False),
    "zstd": lambda source, out: rewrite(source, out, compression="zstd"),
    "duckdb": with_duckdb,
    "polars": lambda source, out: pl.scan_parquet(source).sink_parquet(out),
    "int64": lambda source, out: rewrite(source, out, lambda table: changed(table, "C", wide_key)),
    "long": lambda source, out: rewrite(source, out, lambda table: changed(table, "C", long_key)),
    "floats": lambda source, out: rewrite(
        source, out, lambda table: changed(table, "I", lambda column: pc.divide(column.cast(pa.float64()), 7.3))
    ),
}

source, variant, out = sys.argv[1:]
VARIANTS[variant](source, out + ".tmp")
os.replace(out + ".tmp", out)
