"""The Criteo job from Python. Usage: from_python.py job FILE OUT SAVED | rows FILE SAVED | batches FILE SAVED"""

import json
import sys
import time

import pymillrace as mr
from pymillrace import ops

SERVED_ROWS = 20_000
WARM_ROWS = 5_000


def job(file, out, saved):
    cats = ["C1..C26"] >> ops.Categorify(max_size=10_000_000)
    conts = ["I1..I13"] >> ops.FillMissing() >> ops.Clip(min_value=0) >> ops.Normalize()
    workflow = mr.Workflow(cats + conts + ["label"])
    report = workflow.fit_transform(mr.Dataset(file)).to_parquet(out)
    workflow.save(saved)
    return {"rows": report["rows"]}


def rows(file, saved):
    workflow = mr.Workflow.load(saved)
    workflow.prepare()
    times = []
    for row in mr.Dataset(file).head(WARM_ROWS + SERVED_ROWS):
        started = time.perf_counter()
        workflow.transform_row(row)
        times.append(1e6 * (time.perf_counter() - started))
    warm = sorted(times[min(WARM_ROWS, len(times) // 2) :])
    return {"mean": sum(warm) / len(warm), "median": warm[len(warm) // 2], "p99": warm[len(warm) * 99 // 100]}


def batches(file, saved):
    return {"rows": sum(batch.num_rows for batch in mr.Workflow.load(saved).transform(file).batches(8192))}


if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    print(json.dumps({"job": job, "rows": rows, "batches": batches}[command](*paths)))
