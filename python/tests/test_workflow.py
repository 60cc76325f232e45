import gc
import inspect
import json
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import REPOSITORY, millrace, run_python

import pymillrace as mr
from pymillrace import ops

PUBLIC_CRITEO = REPOSITORY.parent / "shared/data/criteo"
TOO_SMALL = {"op": "Categorify", "maxSize": -1}


def test_the_package_is_the_installed_one():
    assert not Path(mr.__file__).is_relative_to(REPOSITORY)


def test_results_are_those_of_numpy_and_a_counter(table, expected):
    logs = np.log1p(table["price"].fill_null(0).to_numpy())
    np.testing.assert_allclose(expected["price"], (logs - logs.mean()) / logs.std(ddof=1), atol=1e-5)
    counts = Counter(table["user"].drop_null().to_pylist())
    ranked = sorted((user for user in counts if counts[user] >= 5), key=lambda user: (-counts[user], user))
    ids = {None: 1} | {user: 3 + rank for rank, user in enumerate(ranked)}
    assert expected["user"].to_pylist() == [ids.get(user, 2) for user in table["user"].to_pylist()]


def test_the_manuals_first_example_runs(clicks, expected, tmp_path, monkeypatch):
    shutil.copytree(clicks, tmp_path / "clicks")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)[1], {})
    millrace("transform", "clicks", "--workflow", "workflow", "--out", "again")
    assert pq.read_table("features") == pq.read_table("again")
    assert pq.read_table("features").to_pydict() == expected.drop_columns("row").to_pydict()


def test_the_readmes_program_and_its_command_line_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    millrace("generate", "--rows", "2000", "--out", "clicks")
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1], {})
    millrace("run", "clicks", "--workflow", REPOSITORY / "examples/criteo/criteo.yaml", "--out", "again")
    assert pq.read_table("features") == pq.read_table("again")


def test_the_wheels_command_runs_the_criteo_job_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REPOSITORY / "examples/criteo/criteo.yaml", tmp_path)
    command = Path(mr.__file__).parents[1] / "bin/pymillrace"
    subprocess.run([command, "generate", "--rows", "2000", "--out", "clicks"], check=True)
    subprocess.run([command, "run", "clicks", "--workflow", "criteo.yaml", "--out", "features"], check=True)
    clicks, features = pq.read_table("clicks"), pq.read_table("features")
    counters = clicks["I2"].fill_null(0).to_numpy().clip(min=0)
    np.testing.assert_allclose(features["I2"], (counters - counters.mean()) / counters.std(ddof=1), atol=1e-9)
    [(_, most)] = Counter(clicks["C1"].drop_null().to_pylist()).most_common(1)
    assert features["C1"].to_pylist().count(3) == most
    assert features.shape == (2000, 40)


@pytest.mark.parametrize("data", ["generated", "public"])
def test_the_criteo_example_gives_the_command_lines_output(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if data == "generated":
        train, valid = "day_1", "day_2"
        for seed, day in enumerate([train, valid]):
            millrace("generate", "--rows", "2000", "--seed", str(seed), "--out", day)
    elif PUBLIC_CRITEO.exists():
        train, valid = PUBLIC_CRITEO / "train.parquet", PUBLIC_CRITEO / "valid.parquet"
    else:
        pytest.skip("needs the public Criteo sample")
    monkeypatch.setattr(sys, "argv", ["preprocess.py", str(train), str(valid), "python"])
    runpy.run_path(str(REPOSITORY / "examples/criteo/preprocess.py"))
    spec = REPOSITORY / "examples/criteo/criteo.yaml"
    millrace("run", train, "--workflow", spec, "--out", "train", "--shuffle", "0", "--save", "workflow")
    millrace("transform", valid, "--workflow", "workflow", "--out", "valid")
    for part in ["train", "valid"]:
        assert pq.read_table(f"python/{part}") == pq.read_table(part)
    assert capsys.readouterr().out.count(" ids, ") == 26


def test_every_operator_and_option_of_the_schema_is_there_and_documented():
    definitions = json.loads(millrace("schema"))["definitions"]
    names = [choice["$ref"].split("/")[-1] for choice in definitions["spec.step"]["anyOf"]]
    assert len(names) > 40
    for name in names:
        operator = getattr(ops, name)
        parameters = inspect.signature(operator, eval_str=True).parameters
        assert operator(**dict.fromkeys(parameters, 1)).to_spec().keys() == definitions[name]["properties"].keys()
        assert all(f"{parameter}: " in operator.__doc__ for parameter in parameters)


def test_the_notation_builds_a_graph():
    filled = ["a", "b"] >> ops.FillMissing(7)
    crossed = [["a", "b"]] >> ops.Categorify(encode_type="combo")
    doubled = (filled["a"] + "c") >> ops.Derive("x * 2") >> ops.Rename(postfix="2")
    workflow = mr.Workflow(["c"] + (filled - "a") + doubled + crossed, before=[ops.Filter("c < 3")])
    rows = workflow.fit_transform({"a": [1, None, 5], "b": [None, 4, 6], "c": [1, 2, 3]}).to_arrow().to_pydict()
    assert rows == {"c": [1, 2], "b": [7, 4], "a2": [2, 14], "c2": [2, 4], "a_b": [3, 4]}
    assert isinstance(np.array(["a", "b"]) >> ops.LogOp(), mr.Branch)
    assert repr(filled) == "['a', 'b'] >> FillMissing(fill_val=7)"


def test_a_spec_is_a_dict_or_a_file_whose_paths_are_relative_to_it(tmp_path):
    pq.write_table(pa.table({"id": [1], "name": ["one"]}), tmp_path / "side.parquet")
    (tmp_path / "spec.yaml").write_text(
        "branches: [{ columns: [id], ops: [{ op: JoinExternal, table: side.parquet, on: id }] }]"
    )
    assert mr.Workflow.from_spec(tmp_path / "spec.yaml").fit_transform({"id": [1]}).head() == [{"id": 1, "name": "one"}]
    clipped = mr.Workflow.from_spec({"branches": [{"columns": ["id"], "ops": [{"op": "Clip", "minValue": 5}]}]})
    assert clipped.fit_transform({"id": [1]}).head() == [{"id": 5}]


def test_a_fit_saves_as_much_of_a_profile_as_it_is_asked_to(tmp_path):
    def saved(**options):
        workflow = mr.Workflow(["job"] >> ops.HashBucket(4))
        workflow.fit({"job": ["cook", None, "cook", "pilot"]}, **options)
        workflow.save(tmp_path)
        return json.loads((tmp_path / "workflow.json").read_text())["fit"].get("profile")

    [job] = saved()["columns"]
    assert (job["missing"], [value[1:] for value in job["top"]["values"]]) == (1, [["cook", 2]])
    assert saved(profile="no-top-values")["columns"] == [{"name": "job", "count": 4, "missing": 1}]
    assert saved(profile="none") is None


def test_datasets_keep_the_fit_that_they_came_from():
    def ids(dataset):
        return dataset.to_arrow()["k"].to_pylist()

    workflow = mr.Workflow(["k"] >> ops.Categorify())
    probe = mr.Dataset({"k": ["a", "b", "c"]})
    assert workflow.fit({"k": ["b"]})["rows"] == 1
    first = workflow.transform(probe)
    workflow.update({"k": ["a"]})
    updated = workflow.transform(probe)
    assert workflow.vocabulary("k")["values"] == ["b", "a"]
    workflow.fit({"k": ["c"]})
    assert ids(first) == [2, 3, 2]
    del first
    gc.collect()
    assert [ids(updated), ids(workflow.transform(probe))] == [[4, 3, 2], [2, 2, 3]]


def test_a_fitted_table_that_is_given_again_does_not_see_its_own_targets(tmp_path):
    table = {"k": list(range(30)), "y": [0, 1] * 15}
    workflow = mr.Workflow(["k"] >> ops.TargetEncoding("y", p_smooth=1))
    workflow.fit(table)
    workflow.save(tmp_path / "saved")
    loaded = mr.Workflow.load(tmp_path / "saved")
    pickled = pickle.loads(pickle.dumps(workflow.transform(table)))
    for features in [workflow.transform(table), loaded.transform(table), pickled]:
        assert features.to_arrow()["TE_k_y"].to_pylist() == [0.5] * 30
    assert workflow.transform({"k": [0, 1]}).to_arrow()["TE_k_y"].to_pylist() == [0.25, 0.75]


def test_some_rows_of_a_fitted_table_get_a_warning_that_they_see_their_targets():
    dataset = mr.Dataset({"k": list(range(30)), "y": [0, 1] * 15})
    workflow = mr.Workflow(["k"] >> ops.TargetEncoding("y"))
    workflow.fit(dataset)
    with pytest.warns(mr.MillraceWarning, match="chosen differently"):
        workflow.transform(dataset.filter("k < 9")).to_arrow()


def test_equal_fits_do_not_share_their_scratch(branches, clicks, expected):
    one, other = mr.Workflow(branches, memory="512MiB"), mr.Workflow(branches, memory="512MiB")
    one.fit(clicks)
    other.fit(clicks)
    del one
    assert other.transform(clicks).to_arrow() == expected


def test_a_fit_describes_itself(fitted, clicks):
    assert [column["name"] for column in fitted.without("label").output_schema] == ["user", "item", "price", "row"]
    assert ops.get_embedding_sizes(fitted)["user"] == (7, 16)
    assert fitted.inverse("user", [3, 2]) == ["ada", None]
    assert any("shuffle" in stage["name"] for stage in fitted.explain(clicks, shuffle=1)["stages"])


def test_a_pickle_needs_neither_its_process_nor_its_folder(fitted, table, expected, tmp_path):
    fitted.save(tmp_path / "saved")
    loaded = mr.Workflow.load(tmp_path / "saved")
    (tmp_path / "pickle").write_bytes(pickle.dumps([loaded, fitted.transform(table)]))
    shutil.rmtree(tmp_path / "saved")
    code = """
        import json, pickle, sys
        workflow, features = pickle.load(open(sys.argv[1], "rb"))
        row = {"user": "ada", "item": 0, "price": 1, "label": 0, "row": 0}
        print(json.dumps([workflow.transform_row(row)["user"], features.head(3)]))
    """
    assert json.loads(run_python(code, tmp_path / "pickle")) == [3, expected.slice(0, 3).to_pylist()]


def test_a_copy_refuses_files_that_have_changed(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pickled = pickle.dumps(mr.Dataset(tmp_path))
    assert pickle.loads(pickled).count() == 1
    pq.write_table(pa.table({"a": [2]}), tmp_path / "2.parquet")
    with pytest.raises(mr.MillraceError, match="has changed since it was opened"):
        pickle.loads(pickled).count()


def test_warnings_are_pythons_and_point_at_the_caller():
    with pytest.warns(mr.MillraceWarning, match="empty") as caught:
        report = mr.Workflow(["empty"] >> ops.Normalize()).fit({"empty": pa.array([None], "double")})
    assert [str(warning.message) for warning in caught] == report["warnings"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["head", "count"])
def test_calls_with_no_report_raise_warnings_too(method, tmp_path):
    (tmp_path / "a.csv").write_text("a\n" + "1\n" * 100 + "?\n")
    with pytest.warns(mr.MillraceWarning, match="pass it with `nulls`") as caught:
        getattr(mr.Dataset(tmp_path / "a.csv"), method)()
    assert [warning.filename for warning in caught] == [__file__]
    workflow = mr.Workflow(["wait"] >> ops.Normalize())
    workflow.fit({"wait": [1, 2]})
    with pytest.warns(mr.MillraceWarning, match="records no unit"):
        getattr(workflow.transform({"wait": pa.array([1], pa.duration("s"))}), method)()


def test_remedies_name_pythons_options_and_not_flags(tmp_path):
    (tmp_path / "b.csv").write_text("a\n" + "1\n" * 100 + "?\n")
    with pytest.raises(mr.MillraceError, match=r"pass overwrite=True\."):
        mr.Dataset({"a": [1]}).to_parquet(tmp_path)
    with pytest.warns(mr.MillraceWarning, match="pass it with `nulls`"):
        mr.Dataset(tmp_path / "b.csv").to_arrow()
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"a": ["x"]}), tmp_path / "2.parquet")
    with pytest.raises(mr.MillraceError, match=r'as in types={"a": "string"}'):
        mr.Dataset(tmp_path / "*.parquet").head()


@pytest.mark.parametrize(
    ("attempt", "code", "message"),
    [
        (lambda: mr.Workflow(["a"] >> ops.Categorify(max_size=-1)), "usage", ": max_size: "),
        (lambda: mr.Workflow.from_spec({"branches": [{"columns": ["a"], "ops": [TOO_SMALL]}]}), "usage", ": maxSize: "),
        (lambda: mr.Workflow(["maxSize"]).fit({"a": [1]}), "usage", 'no column "maxSize"'),
        (lambda: mr.Dataset("no/skipRows"), "usage", "no/skipRows"),
        (lambda: mr.Dataset("a.csv", skip_row=1), "usage", 'of Dataset: "skip_row" .* mean "skip_rows"'),
        (lambda: mr.Dataset("a.csv", device_memory=1), "usage", r"Workflow\(branches, device_memory=...\)"),
        (lambda: mr.Workflow(["a"], memory="1MiB"), "usage", 'limit is memory="256MiB"'),
        (lambda: mr.Workflow({"a", "b"}), "usage", "Give sorted"),
        (lambda: mr.Workflow(["a"], memroy="1GiB"), "usage", 'Did you mean "memory"'),
        (lambda: mr.Workflow(["prise"]).fit({"price": [1]}), "usage", 'Did you mean "price"'),
        (lambda: mr.Workflow(["a"]).transform({"a": [1]}), "usage", r"Call workflow.fit\(dataset\) first"),
        (lambda: mr.Workflow(["a"] >> ops.Normalize()).fit({"a": [float("inf")]}), "data", "infinite"),
        (lambda: mr.Workflow(ops.Normalize()), "usage", "names no columns"),
        (lambda: mr.select("a") >> ops.Normalize, "usage", r"Call it: ops.Normalize\(\)"),
        (lambda: mr.select("a") >> (lambda x: x), "usage", "ops.Derive"),
        (lambda: mr.Workflow(["a"] >> ops.Filter(lambda df: df)), "usage", "is a function"),
        (lambda: mr.Dataset("no such folder"), "usage", "no such folder"),
        (lambda: mr.Dataset(7), "usage", "cannot be made from"),
        (lambda: mr.Dataset({"a": [1, "b"]}), "data", "cannot be read as Arrow"),
        (lambda: mr.Dataset({"a": [2**70]}), "data", "too large"),
        (lambda: mr.Dataset(pa.table([[1], [2]], names=["a", "a"])), "usage", '^The table has two columns named "a"'),
        (lambda: mr.Dataset({"a": "text"}), "data", '"a" is one value'),
        (lambda: mr.Workflow(["a"]).transform_rows({"a": [1]}), "usage", "takes a list of dicts"),
        (lambda: mr.Dataset({"a": [1]}, header=True), "usage", "header is for files"),
        (lambda: mr.Dataset({"a": [1]}).batches(0), "usage", "size"),
    ],
)
def test_failures_have_a_code_and_name_their_cause(attempt, code, message):
    with pytest.raises(mr.MillraceError, match=message) as caught:
        attempt()
    assert caught.value.code == pickle.loads(pickle.dumps(caught.value)).code == code
