"""test/python/wheel.test.js starts the servers that these need, and names them in the environment."""

import os
import subprocess
import sys

import pyarrow as pa
import pytest

import pymillrace as mr
from pymillrace import ops


@pytest.mark.skipif("TEST_BUCKET" not in os.environ, reason="needs a bucket")
def test_cloud(branches, clicks, expected):
    bucket = os.environ["TEST_BUCKET"]
    mr.Dataset(clicks).to_parquet(f"{bucket}/clicks")
    workflow = mr.Workflow(branches)
    workflow.fit(f"{bucket}/clicks")
    workflow.save(f"{bucket}/workflow")
    mr.Workflow.load(f"{bucket}/workflow").transform(f"{bucket}/clicks").to_parquet(f"{bucket}/features")
    assert mr.Dataset(f"{bucket}/features").to_arrow() == expected


@pytest.mark.skipif("TEST_REDIS" not in os.environ, reason="needs Redis")
def test_cluster(branches, clicks, table, expected, tmp_path):
    redis = os.environ["TEST_REDIS"]
    flags = ["--redis", redis, "--name", "from-the-wheel", "--threads", "1", "--allow", clicks, tmp_path]
    with subprocess.Popen([sys.executable, "-m", "pymillrace", "worker", *flags]) as worker:
        try:
            cluster = {"redis": redis, "scratch": tmp_path / "scratch", "wait_for_workers": 100}
            workflow = mr.Workflow(branches, cluster=cluster)
            assert [each["id"] for each in workflow.fit(clicks)["workers"]] == ["from-the-wheel"]
            assert workflow.transform(clicks).to_arrow() == expected
            # The workers may not read this process's temporary folder.
            assert mr.Workflow(branches, cluster=cluster).fit_transform(table).to_arrow() == expected
            joined = mr.Workflow(["id"] >> ops.JoinExternal(pa.table({"id": [1], "n": [7]}), on="id"), cluster=cluster)
            assert joined.fit_transform({"id": [1]}).head() == [{"id": 1, "n": 7}]
        finally:
            worker.terminate()
