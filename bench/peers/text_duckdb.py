"""Converts TSV with no header to snappy Parquet, guessing the types: text_duckdb.py IN.tsv OUT.parquet"""

import sys

import duckdb

duckdb.read_csv(sys.argv[1], sep="\t", header=False).write_parquet(sys.argv[2], compression="snappy")
