"""Checks that distinct keys were given ids in their own order, from 3. Usage: check_ranks.py <input> <output>"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

keys = pq.read_table(sys.argv[1])["key"].to_numpy()
ids = pq.read_table(sorted(Path(sys.argv[2]).glob("part-*.parquet")))["key"].to_numpy()
by_id = np.zeros_like(keys)
by_id[ids - 3] = keys
if len(ids) != len(keys) or not np.array_equal(by_id, np.sort(keys)):
    sys.exit("The ids are not the ranks of the keys.")
