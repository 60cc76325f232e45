"""Prepares the Criteo logs for a click model, as a script for NVTabular would.

Usage: python preprocess.py TRAIN VALID OUT
"""

import os
import sys

import pymillrace as nvt  # was: import nvtabular as nvt
from pymillrace.ops import Categorify, Clip, FillMissing, Normalize, get_embedding_sizes  # was: nvtabular.ops

CONTINUOUS = [f"I{number}" for number in range(1, 14)]
CATEGORICAL = [f"C{number}" for number in range(1, 27)]

train_path, valid_path, out = sys.argv[1:]

ids = CATEGORICAL >> Categorify(max_size=10_000_000)
counters = CONTINUOUS >> FillMissing() >> Clip(min_value=0) >> Normalize()
workflow = nvt.Workflow(ids + counters + ["label"], memory="2GiB")  # was: a Dask client, and part sizes

train, valid = nvt.Dataset(train_path), nvt.Dataset(valid_path)
workflow.fit(train)

# was: shuffle=nvt.io.Shuffle.PER_PARTITION. This one shuffles across all the files.
workflow.transform(train).to_parquet(output_path=os.path.join(out, "train"), shuffle=True)
workflow.transform(valid).to_parquet(output_path=os.path.join(out, "valid"))
workflow.save(os.path.join(out, "workflow"))

for column, (cardinality, dimension) in get_embedding_sizes(workflow).items():
    print(f"{column}: {cardinality} ids, {dimension} dimensions")
