"""The jobs of ../time.js in Polars. Usage: time_polars.py windows|join EVENTS LIMITS OUT"""

import sys

import polars as pl

job, events, limits, out = sys.argv[1:]
# Both tables are in order of time, and saying so saves Polars a sort.
rows = pl.scan_parquet(events).set_sorted("ts")
if job == "windows":
    amount = pl.col("amount")
    rows = rows.with_columns(
        amount_sum_1d=amount.rolling_sum_by("ts", "1d", closed="left").over("card").fill_null(0),
        amount_mean_7d=amount.rolling_mean_by("ts", "7d", closed="left").over("card"),
        amount_max_10=amount.shift(1).rolling_max(10, min_samples=1).over("card"),
    )
else:
    side = pl.scan_parquet(limits).set_sorted("ts")
    rows = rows.join_asof(side, on="ts", by="card", check_sortedness=False)
rows.sink_parquet(out, compression="snappy")
