"""Writes the first rows of a file as many small ones. Usage: many_files.py <input> <files> <rows in each> <folder>"""

import sys
from pathlib import Path

import pyarrow.parquet as pq

count, rows, folder = int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
folder.mkdir()
for number, batch in zip(range(count), pq.ParquetFile(sys.argv[1]).iter_batches(rows)):
    with pq.ParquetWriter(folder / f"part-{number:03}.parquet", batch.schema) as writer:
        writer.write_batch(batch)
