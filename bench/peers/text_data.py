"""Inputs for the text benchmark.

text_data.py tsv CRITEO.parquet OUT.tsv
text_data.py bed SAMPLES VARIANTS OUT.bed
"""

import os
import sys

import duckdb
import numpy as np


def write_tsv(source, path):
    duckdb.read_parquet(source).write_csv(path + ".partial", sep="\t", header=False)
    os.rename(path + ".partial", path)


def write_bed(samples, variants, path):
    samples, variants, prefix = int(samples), int(variants), path.removesuffix(".bed")
    with open(prefix + ".fam", "w") as fam:
        fam.writelines(f"F{at // 4} S{at} 0 0 {1 + at % 2} -9\n" for at in range(samples))
    with open(prefix + ".bim", "w") as bim:
        bim.writelines(f"1\trs{at}\t0\t{1000 * at}\tA\tG\n" for at in range(variants))
    random = np.random.default_rng(0)
    # 2% of the calls are missing. Each variant is a stretch of one random pool, which is quick to make.
    width = (samples + 3) // 4
    calls = random.choice(4, size=(width + 2**20, 4), p=[0.09, 0.02, 0.41, 0.48])
    pool = (calls << [0, 2, 4, 6]).sum(axis=1).astype(np.uint8).tobytes()
    with open(path + ".partial", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        bed.writelines(pool[start : start + width] for start in random.integers(2**20, size=variants))
    os.rename(path + ".partial", path)


{"tsv": write_tsv, "bed": write_bed}[sys.argv[1]](*sys.argv[2:])
