"""Reads Millrace's output as a Python trainer would. Needs pyarrow and numpy.

python read.py features/train
millrace transform clicks --workflow saved --shuffle 7 --out - | python read.py -
"""

import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds


def open_output(source):
    """Returns the Merlin schema and an iterator of record batches."""
    if source == "-":
        stream = pa.ipc.open_stream(sys.stdin.buffer)
        return json.loads(stream.schema.metadata[b"merlin.schema"]), stream
    schema = json.loads(Path(source, ".merlin/schema.json").read_text())
    return schema, ds.dataset(source, format="parquet", partitioning="hive").to_batches(batch_size=8192)


def embedding_sizes(schema):
    """Maps each id column to its cardinality and a suggested dimension."""
    extras = {feature["name"]: feature["annotation"]["extraMetadata"][0] for feature in schema["feature"]}
    return {name: extra["embedding_sizes"] for name, extra in extras.items() if "embedding_sizes" in extra}


def to_numpy(column):
    """An array for a scalar or a fixed-size list, and (values, offsets) for any other list."""
    if pa.types.is_fixed_size_list(column.type):
        return to_numpy(column.flatten()).reshape(len(column), -1)
    if pa.types.is_list(column.type):
        offsets = column.offsets.to_numpy()
        return to_numpy(column.flatten()), offsets - offsets[0]
    return column.to_numpy(zero_copy_only=False)


if __name__ == "__main__":
    schema, batches = open_output(sys.argv[1])
    sizes = embedding_sizes(schema)
    rows = 0
    for batch in batches:
        arrays = {name: to_numpy(batch[name]) for name in batch.schema.names}
        # A training step goes here: torch.from_numpy and jax.numpy.asarray take these arrays.
        rows += batch.num_rows
    print(json.dumps({"rows": rows, "embedding_sizes": sizes}))
