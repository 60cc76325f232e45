"""The job of bench/layouts.js in Polars. Usage: layout_polars.py <input> <output folder>"""

import sys
from pathlib import Path

import polars as pl

given, out = Path(sys.argv[1]), Path(sys.argv[2])
# Text is parsed once, and the other formats are quicker to scan again than to hold.
data = (
    pl.read_csv(given).lazy()
    if given.suffix == ".csv"
    else (pl.scan_ipc if given.suffix == ".arrow" else pl.scan_parquet)(given)
)
numbers = pl.col("^x.*$")
medians = data.select(numbers.median()).collect().row(0, named=True)
out.mkdir(parents=True)
filled = data.with_columns(pl.col(name).fill_null(median) for name, median in medians.items())
filled.sink_parquet(out / "out.parquet", compression="snappy")
