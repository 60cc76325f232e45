import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pymillrace as mr
from pymillrace import ops


@pytest.fixture(scope="session")
def table():
    draw = random.Random(1)
    rows = range(1000)
    return pa.table(
        {
            "row": list(rows),
            "user": [draw.choice(["ada", "ada", "bo", "cy", "dé", None, f"rare {row}"]) for row in rows],
            "item": [draw.randrange(20) for _ in rows],
            "price": [None if row % 9 == 0 else draw.uniform(0, 100) for row in rows],
            "label": [draw.randrange(2) for _ in rows],
        }
    )


@pytest.fixture(scope="session")
def clicks(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks")
    pq.write_table(table, folder / "part.parquet", row_group_size=300)
    return folder


@pytest.fixture(scope="session")
def branches():
    cats = ["user", "item"] >> ops.Categorify(freq_threshold=5)
    conts = ["price"] >> ops.FillMissing() >> ops.LogOp() >> ops.Normalize()
    return cats + conts + ["label", "row"]


@pytest.fixture(scope="session")
def fitted(branches, clicks):
    workflow = mr.Workflow(branches, memory="512MiB")
    workflow.fit(mr.Dataset(clicks))
    return workflow


@pytest.fixture(scope="session")
def features(fitted, clicks):
    return fitted.transform(mr.Dataset(clicks))


@pytest.fixture(scope="session")
def expected(features):
    return features.to_arrow()
