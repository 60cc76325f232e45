"""Writes a Parquet file again, as DuckDB does with zstd. Usage: rewrite.py <file>"""

import os
import sys

import duckdb

path = sys.argv[1]
db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
db.read_parquet(path).write_parquet(f"{path}.zstd", compression="zstd")
os.replace(f"{path}.zstd", path)
