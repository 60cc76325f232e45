"""Inputs for the benchmark of scikit-learn's staples, and checks of our outputs.

staples_data.py table ROWS OUT.parquet
staples_data.py bed SAMPLES VARIANTS OUT.bed
staples_data.py compare OURS WORKFLOW THEIRS.parquet
staples_data.py recovery OURS
"""

import glob
import json
import os
import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

GROUP_ROWS = 500_000
CATEGORIES = [5, 7, 12, 20]
POPULATIONS = 11
FREQUENCIES = 50
POOL_BYTES = 2**20


def group_of(random: np.random.Generator, rows: int) -> pa.Table:
    numbers = [random.normal(50, 10, rows), random.lognormal(3, 1, rows), random.gamma(2, 40, rows).round(2)]
    numbers += [random.integers(17, 91, rows), random.poisson(4, rows), random.geometric(0.001, rows)]
    columns = {f"n{at}": pa.array(values, mask=random.random(rows) < 0.05) for at, values in enumerate(numbers)}
    for at, size in enumerate(CATEGORIES):
        levels = pa.array([f"level {level}" for level in range(size)])
        columns[f"c{at}"] = levels.take(
            pa.array((size * random.random(rows) ** 2).astype(int), mask=random.random(rows) < 0.02)
        )
    return pa.table(columns)


def write_table(rows: str, path: str) -> None:
    random = np.random.default_rng(0)
    with pq.ParquetWriter(path + ".partial", group_of(random, 1).schema) as writer:
        for start in range(0, int(rows), GROUP_ROWS):
            writer.write_table(group_of(random, min(GROUP_ROWS, int(rows) - start)))
    os.rename(path + ".partial", path)


def pool_of(random: np.random.Generator, frequency: float, size: int) -> bytes:
    """Packed calls, of which 2% are missing."""
    calls = np.array([3, 2, 0], np.uint8)[(random.random((2, size, 4), np.float32) < frequency).sum(axis=0)]
    calls[random.random((size, 4), np.float32) < 0.02] = 1
    return (calls << np.array([0, 2, 4, 6], np.uint8)).sum(axis=1, dtype=np.uint8).tobytes()


def write_bed(samples: str, variants: str, path: str) -> None:
    """Populations of unequal size, drifted as in the Balding-Nichols model. Each sample's family is its population."""
    prefix, random = path.removesuffix(".bed"), np.random.default_rng(0)
    shares = np.cumsum([0, *range(POPULATIONS, 2 * POPULATIONS)])
    quads = np.diff(shares * (int(samples) // 4) // shares[-1]).tolist()
    with open(prefix + ".fam", "w") as fam:
        fam.writelines(
            f"P{at} S{at}_{sample} 0 0 1 -9\n" for at, size in enumerate(quads) for sample in range(4 * size)
        )
    with open(prefix + ".bim", "w") as bim:
        bim.writelines(f"1\trs{at}\t0\t{1000 * at}\tA\tG\n" for at in range(int(variants)))
    # A population's calls at a variant are a stretch of a pool with its frequency, which is quick to make.
    pools = [pool_of(random, (level + 0.5) / FREQUENCIES, POOL_BYTES + max(quads)) for level in range(FREQUENCIES)]
    ancestral = random.uniform(0.1, 0.9, (int(variants), 1))
    weight = 1 / np.linspace(0.01, 0.03, POPULATIONS) - 1
    levels = np.minimum(
        FREQUENCIES * random.beta(ancestral * weight, (1 - ancestral) * weight), FREQUENCIES - 1
    ).astype(int)
    with open(path + ".partial", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for own, starts in zip(levels.tolist(), random.integers(POOL_BYTES, size=levels.shape).tolist()):
            bed.writelines(pools[level][start : start + size] for level, start, size in zip(own, starts, quads))
    os.rename(path + ".partial", path)


def parts_of(folder: str) -> list[str]:
    return sorted(glob.glob(os.path.join(folder, "part-*.parquet")))


def matrices(paths: list[str]) -> Iterator[NDArray[np.float32]]:
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(columns=["features"]):
            yield batch["features"].flatten().to_numpy().reshape(len(batch), -1)


def compare(ours: str, workflow: str, theirs: str) -> None:
    """Every value must agree, once the columns are matched by name."""
    with open(os.path.join(workflow, "workflow.json")) as saved:
        names = json.load(saved)["outputSchema"][0]["properties"]["features"]
    their_names = json.loads(pq.read_schema(theirs).metadata[b"features"])
    assert sorted(names) == sorted(their_names), (names, their_names)
    places = [their_names.index(name) for name in names]
    expected, waiting = matrices([theirs]), np.empty((0, len(names)), np.float32)
    for found in matrices(parts_of(ours)):
        while len(waiting) < len(found):
            waiting = np.concatenate([waiting, next(expected)[:, places]])
        assert np.allclose(found, waiting[: len(found)], rtol=1e-6, atol=1e-6), "The outputs differ."
        waiting = waiting[len(found) :]
    assert len(waiting) == 0 and next(expected, None) is None, "Our output lacks rows."


def recovery(ours: str) -> None:
    """The share of samples nearest to their own population's centre, and the least share of a component that lies between populations."""
    table = pa.concat_tables(pq.read_table(path) for path in parts_of(ours))
    scores = np.array(table["components"].to_pylist())
    _, populations = np.unique(table["fid"].to_pylist(), return_inverse=True)
    centres = np.array([scores[populations == at].mean(axis=0) for at in range(POPULATIONS)])
    nearest = ((scores[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    between = centres[populations].var(axis=0) / scores.var(axis=0)
    print(json.dumps({"placed": (nearest == populations).mean(), "between": between.min()}))


{"table": write_table, "bed": write_bed, "compare": compare, "recovery": recovery}[sys.argv[1]](*sys.argv[2:])
