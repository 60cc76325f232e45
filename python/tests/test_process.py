"""The child's life. Each test has a Python of its own, whose signals and engine it can spend."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from support import REPOSITORY, is_running, run_python, start_python, wait_until

# An operator that says when it has started, and then takes `seconds` for each value.
PLUGIN = f"""
import {{ writeFileSync }} from "node:fs";
import {{ defineOperator, mapNumbers, z }} from "{(REPOSITORY / "entry/plugin.js").as_uri()}";
console.log("a plugin's own words");
const type = {{ kind: "float64" }};
export const slow = defineOperator({{
  name: "Slow",
  options: z.strictObject({{ seconds: z.number() }}),
  plan: ({{ graph, columns, options }}) => columns.map((column) =>
    graph.mapElements(column, type, (scope, values) => mapNumbers(scope, values, type, (x) => {{
      writeFileSync("started", "");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000 * options.seconds);
      return x;
    }}))),
}});
"""
START = """
import os, sys
import pymillrace as mr
from pymillrace import ops
from pymillrace._child.engine import current_engine
def slow(seconds):
    return mr.Workflow(["a"] >> ops.Operator("Slow", seconds=seconds) >> ops.Normalize(), plugins=["slow.mjs"], threads=1)
print(current_engine().process.pid)
"""


@pytest.fixture
def place(tmp_path):
    (tmp_path / "slow.mjs").write_text(PLUGIN)
    (tmp_path / "a.csv").write_text("a\n" + "".join(f"{row}\n" for row in range(1000)))
    (tmp_path / "tmp").mkdir()
    return {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path / "tmp")}, "start_new_session": True}


def test_ctrl_c_stops_the_job_and_leaves_the_engine_usable(place, tmp_path):
    code = """
kept = mr.Workflow(["a"] >> ops.NormalizeMinMax())
kept.fit("a.csv")
try:
    slow(1).fit("a.csv")
except KeyboardInterrupt:
    print("stopped", kept.transform_row({"a": 999}))
"""
    with start_python(START + code, stderr=subprocess.PIPE, **place) as python:
        child = int(python.stdout.readline())
        wait_until((tmp_path / "started").exists)
        os.killpg(python.pid, signal.SIGINT)
        printed, logged = python.communicate()
    assert printed == "stopped {'a': 1.0}\n"
    assert "a plugin's own words" in logged
    assert not is_running(child)


def test_interruptions_at_any_moment_never_mix_up_answers(place):
    code = """
import random, signal
workflow = mr.Workflow(["text"])
workflow.fit({"text": ["a"]})
workflow.prepare()
signal.signal(signal.SIGALRM, signal.default_int_handler)
draw = random.Random(0)
for attempt in range(60):
    row = {"text": str(attempt) * draw.choice([1, 100_000])}
    try:
        signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-4, 5e-3))
        while True:
            assert workflow.transform_row(row) == row
    except KeyboardInterrupt:
        assert workflow.transform_row({"text": "next"}) == {"text": "next"}
print("in step")
"""
    assert run_python(START + code, **place).endswith("in step\n")


def test_a_killed_parent_leaves_no_child_and_no_table_even_if_a_fork_lives(place, tmp_path):
    code = """
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
slow(1).fit({"a": list(range(1000))})
"""
    with start_python(START + code, stdin=subprocess.PIPE, **place) as python:
        child = int(python.stdout.readline())
        wait_until((tmp_path / "started").exists)
        assert list(tmp_path.glob("tmp/pymillrace-*/*/*.arrows"))
        python.kill()
        wait_until(lambda: not is_running(child))
    assert not list(tmp_path.glob("tmp/pymillrace-*"))


def test_a_child_that_dies_is_an_exception_and_the_next_call_starts_another(place, tmp_path):
    code = """
dataset = mr.Dataset("a.csv")
workflow = mr.Workflow(["a"])
workflow.fit(dataset)
batches = dataset.batches(10)
next(batches)
current_engine().process.kill()
for attempt in [lambda: list(batches), lambda: list(batches), lambda: workflow.transform_row({"a": 1})]:
    try:
        attempt()
    except mr.MillraceError as error:
        print(error)
print(workflow.fit(dataset)["rows"])
"""
    _, death, again, lost, rows = run_python(START + code, **place).splitlines()
    assert "ended by SIGKILL" in death
    assert "interrupted or failed" in again
    assert "Fit the workflow again" in lost
    assert rows == "1000"


def test_an_ordinary_exit_leaves_no_files(place, tmp_path):
    code = """
workflow = mr.Workflow(["a"] >> ops.Categorify())
batches = workflow.fit_transform({"a": list(range(1000))}).batches(10, shuffle=1)
next(batches)
"""
    assert not is_running(int(run_python(START + code, **place)))
    assert [path for path in tmp_path.glob("tmp/**/*") if path.is_file()] == []


def test_a_terminal_sees_progress(place):
    ours, terminal = pty.openpty()
    code = """
import termios
termios.tcsetwinsize(2, (24, 80))
slow(0.2).fit_transform({"a": [1, 2, 3, 4, 5]})
"""
    run_python(START + code, stderr=terminal, **place)
    assert "fit: " in os.read(ours, 2**16).decode()
    for end in [ours, terminal]:
        os.close(end)


@pytest.mark.parametrize(("version", "finding"), [(None, "does not run"), ("v20.9.0", "is v20.9.0")])
def test_a_node_that_will_not_do_gets_a_remedy(version, finding, tmp_path):
    node = tmp_path / "node"
    if version:
        node.write_text(f"#!/bin/sh\necho {version}\n")
        node.chmod(0o755)
    command = [sys.executable, "-m", "pymillrace", "--version"]
    said = subprocess.run(
        command, env={**os.environ, "MILLRACE_NODE": str(node)}, capture_output=True, text=True
    ).stderr
    assert "needs Node 20.19 or later" in said
    assert finding in said
    assert "conda install -c conda-forge nodejs" in said


def test_no_node_gets_a_remedy(tmp_path):
    code = """
        import sys, pymillrace as mr
        sys.prefix = sys.argv[1]
        try:
            mr.Dataset("clicks")
        except mr.MillraceError as error:
            print(error)
    """
    said = run_python(code, tmp_path, env={"PATH": str(tmp_path), "MILLRACE_NODE": ""})
    assert 'found none. Install it with `pip install "pymillrace[node]"`' in said


def test_a_job_on_files_imports_no_large_library(clicks, tmp_path):
    code = """
        import sys, pymillrace as mr
        mr.Workflow(["item"]).fit_transform(sys.argv[1]).to_parquet(sys.argv[2])
        print({"numpy", "pandas", "pyarrow", "sklearn", "torch", "tqdm"} & sys.modules.keys())
    """
    assert run_python(code, clicks, tmp_path / "out", env={"MILLRACE_PACKAGE": str(REPOSITORY)}) == "set()\n"
