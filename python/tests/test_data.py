import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import wait_until

import pymillrace as mr
from pymillrace import _memory_tables, ops

EVERY_TYPE = {
    "int": pa.array([-(2**63), 2**53 + 1, None]),
    "unsigned": pa.array([2**64 - 1, 0, None], "uint64"),
    "float": pa.array([1.0, float("-inf"), None]),
    "bool": pa.array([True, False, None]),
    "text": pa.array(['NaN\n"\u2028:12345678901234567 🙂', "\0", None]),
    "bytes": pa.array([b"\xff\0", b"", None]),
    "decimal": pa.array([Decimal("1.50"), Decimal("-100.00"), None]),
    "date": pa.array([date(2024, 2, 29), date(1, 1, 1), None]),
    "naive": pa.array([datetime(2024, 1, 2, 3, 4, 5, 678901), datetime(1969, 1, 1), None]),
    "utc": pa.array([datetime(2024, 1, 2, 3, tzinfo=UTC), datetime(2024, 1, 2, 3, 4, 5, 6, tzinfo=UTC), None]),
    "duration": pa.array([timedelta(days=-3, microseconds=7), timedelta(days=200_000), None]),
    "time": pa.array([time(23, 59, 59, 999_999), time(0), None]),
    "spans": pa.array(
        [[{"for": timedelta(seconds=90)}, None], [], None], pa.list_(pa.struct({"for": pa.duration("s")}))
    ),
    "list": pa.array([[1.0, None], [], None]),
    "struct": pa.array([{"on": date(2024, 1, 1), "n": 2**60}, {"on": None, "n": 1}, None]),
}


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.to_pandas().set_index(np.arange(1000)[::-1]).astype({"user": "category"}),
        pl.from_arrow,
        lambda table: pl.from_arrow(table).cast({"user": pl.Categorical}),
        lambda table: table.to_reader(max_chunksize=170),
    ],
    ids=["pandas", "polars", "polars categories", "arrow stream"],
)
def test_tables_in_memory_give_what_files_do(convert, fitted, table, expected):
    dataset = mr.Dataset(convert(table))
    assert [column["name"] for column in dataset.schema] == table.column_names
    assert fitted.transform(dataset).to_arrow() == expected


def test_a_table_of_one_batch_may_be_larger_than_the_memory_limit():
    rows = 40_000
    table = pa.table({"n": np.arange(rows), "text": pa.repeat("x" * 7000, rows)})
    assert table.nbytes > 256 * 2**20
    assert mr.Dataset(table).filter("n % 2 = 0").count(memory="256MiB") == rows / 2


def test_pieces_of_polars_text_hold_only_their_own_bytes(monkeypatch):
    monkeypatch.setattr(_memory_tables, "_PIECE_BYTES", 20_000)
    texts = [None, *(f"{row:0100}" for row in range(999))]
    frame = pl.DataFrame({"text": texts, "list": [[text] for text in texts]}).with_columns(
        struct=pl.struct("text"), fixed=pl.col("list").list.to_array(1), bytes=pl.col("text").cast(pl.Binary)
    )
    folder = _memory_tables.write_table(frame)
    [file] = folder.path.iterdir()
    assert len(list(pa.ipc.open_stream(file))) > 10
    assert file.stat().st_size < 2 * frame.width * 100 * len(texts)
    assert mr.Dataset(frame).to_arrow().to_pylist() == frame.to_dicts()


def test_operators_take_tables_and_columns_in_memory(tmp_path):
    joined = ["id"] >> ops.JoinExternal(pd.DataFrame({"id": [1, 2], "name": ["a", "b"]}), on="id")
    workflow = mr.Workflow(joined["name"] >> ops.Categorify(vocabs={"name": pd.Series(["b", "a"])}))
    workflow.fit({"id": [1]})
    workflow.save(tmp_path / "saved")
    del joined, workflow
    assert mr.Workflow.load(tmp_path / "saved").transform({"id": [1, 2]}).head() == [{"name": 4}, {"name": 3}]


def test_other_libraries_read_a_dataset(features, expected):
    assert pl.DataFrame(features).to_dicts() == expected.to_pylist()
    pd.testing.assert_frame_equal(features.to_pandas(), expected.to_pandas())
    assert b"merlin.schema" in expected.schema.metadata


def test_pandas_gets_exact_integers_beside_missing_ones():
    frame = pd.DataFrame(
        {"key": pd.array([2**53 + 1, None], "Int64"), "small": pd.array([None, 255], "UInt8"), "whole": [1, 2]}
    )
    pd.testing.assert_frame_equal(mr.Dataset(frame).to_pandas(), frame)


@pytest.mark.parametrize(
    ("later", "message"),
    [({"a": [1.5]}, 'column "a" is double, but its schema has int64'), ({"b": [1]}, r"columns are \['b'\]")],
)
def test_a_stream_that_contradicts_its_schema_is_refused(later, message):
    batches = [pa.record_batch({"a": [1, 2]}), pa.record_batch(later)]
    with pytest.raises(mr.MillraceError, match=f"At row 2 .*{message}"):
        mr.Dataset(pa.RecordBatchReader.from_batches(batches[0].schema, batches))


def test_a_stream_that_fails_raises_its_own_exception():
    def batches():
        yield pa.record_batch({"a": [1]})
        raise ConnectionError("the cursor is gone")

    with pytest.raises(ConnectionError, match="the cursor is gone"):
        mr.Dataset(pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches()))


def test_values_keep_their_python_types_by_every_route():
    table = pa.table(EVERY_TYPE)
    workflow = mr.Workflow(["*"])
    features = workflow.fit_transform(table)
    rows = table.to_pylist()
    assert features.to_arrow().to_pylist() == rows
    for found in [features.head(), workflow.transform_rows(rows), list(map(workflow.transform_row, rows))]:
        assert repr(found) == repr(rows).replace("zoneinfo.ZoneInfo(key='UTC')", "datetime.timezone.utc")


def test_rows_take_the_values_of_numpy_and_pandas():
    workflow = mr.Workflow(["*"])
    workflow.fit({"n": [1], "x": [1.0], "at": pa.array([0], pa.timestamp("ns")), "l": [[1]]})
    row = {"n": np.int64(2**62), "x": np.float32(0.5), "at": np.datetime64("2024-01-01"), "l": np.array([1, 2])}
    assert workflow.transform_row(row) == {"n": 2**62, "x": 0.5, "at": datetime(2024, 1, 1), "l": [1, 2]}
    blank = pd.Series({"n": pd.NA, "x": float("nan"), "at": pd.NaT, "l": None})
    assert workflow.transform_row(blank) == dict.fromkeys(row)
    fine = pd.Timestamp("2024-01-01 00:00:00.000000001")
    assert workflow.transform_row({**row, "at": fine})["at"] == "2024-01-01T00:00:00.000000001Z"
    with pytest.raises(mr.MillraceError, match='Field "x" is absent'):
        workflow.transform_row({"n": 1})


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_served_as_in_a_batch_whatever_its_unit(unit):
    table = pa.table({"wait": pa.array([timedelta(seconds=n) for n in [-90, 5, 5, 600]] + [None], pa.duration(unit))})
    workflow = mr.Workflow((["wait"] >> ops.Normalize()) + (["wait"] >> ops.Categorify() >> ops.Rename(name="id")))
    batch = workflow.fit_transform(table).to_arrow().to_pylist()
    waits = [timedelta(seconds=-90), pd.Timedelta("5s"), np.timedelta64(5 * 10**9, "ns"), np.timedelta64(10, "m")]
    assert [workflow.transform_row({"wait": wait}) for wait in [*waits, np.timedelta64("NaT", "s")]] == batch


def test_no_digit_of_a_duration_is_lost():
    workflow = mr.Workflow(["*"])
    workflow.fit({"fine": pa.array([[1]], pa.list_(pa.duration("ns"))), "coarse": pa.array([1], pa.duration("s"))})
    row = {"fine": [pd.Timedelta(-1001, "ns"), np.timedelta64(-1, "ns"), 2000], "coarse": 2**62}
    assert workflow.transform_row(row) == {"fine": [-1001, -1, timedelta(microseconds=2)], "coarse": 2**62}
    with pytest.raises(mr.MillraceError, match='"coarse" was fitted in whole s'):
        workflow.transform_row({**row, "coarse": timedelta(milliseconds=1500)})
    with pytest.raises(mr.MillraceError, match="needs a column of its type"):
        workflow.transform_row({**row, "coarse": time(1)})


def test_rows_from_many_threads_equal_the_batch(fitted, table, expected):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fitted.transform_row, table.to_pylist())) == expected.to_pylist()


def test_a_filtered_row_is_none():
    workflow = mr.Workflow(["a"], before=[ops.Filter("a > 0")])
    workflow.fit({"a": [1]})
    assert workflow.transform_row({"a": 0}) is None


@pytest.mark.parametrize("seed", range(3))
def test_shards_read_side_by_side_make_up_the_shuffle(seed, features, expected):
    draw = random.Random(seed)
    size, count = draw.randint(40, 400), draw.randint(1, 3)
    streams = [features.batches(size, shuffle=seed, shard={"index": at, "count": count}) for at in range(count)]
    batches = [next(stream) for stream in streams] + [batch for stream in streams for batch in stream]
    found = pa.Table.from_batches(batches)
    assert sum(batch.num_rows != size for batch in batches) <= count
    assert found != expected
    assert found.sort_by("row") == expected


def test_leaving_a_loop_removes_its_scratch(clicks, tmp_path):
    for _ in mr.Dataset(clicks).batches(10, shuffle=1, scratch=tmp_path):
        assert any(path.is_file() for path in tmp_path.rglob("*"))
        break
    wait_until(lambda: not any(path.is_file() for path in tmp_path.rglob("*")))


@pytest.mark.parametrize("name", ["float", "decimal", "date", "naive", "bytes", "duration", "time"])
def test_a_vocabulary_has_the_values_that_rows_do(name):
    workflow = mr.Workflow([name] >> ops.Categorify())
    workflow.fit({name: EVERY_TYPE[name][:1]})
    value = EVERY_TYPE[name][0].as_py()
    assert repr(workflow.vocabulary(name)["values"]) == repr([value])
    assert repr([workflow.inverse(name, 3), workflow.inverse(name, [[3], 2])]) == repr([value, [[value], None]])


def test_rows_and_columns_are_chosen(clicks):
    dataset = mr.Dataset([clicks / "part.parquet"])
    parts = dataset.split({"early_on": "row < 10", "late": "row >= 990"})
    assert parts["late"].filter("row > 997").select("r*").head() == [{"row": 998}, {"row": 999}]
    assert repr(parts["late"]) == "<Dataset of row, user, item, price, label>"
    assert parts["early_on"].count() == 10
    empty = dataset.filter("row < 0").to_arrow()
    assert (empty.num_rows, empty.num_columns) == (0, 5)


def test_options_reach_readers_and_writers(tmp_path):
    (tmp_path / "in.csv").write_text("junk\n007;a\n")
    dataset = mr.Dataset(
        tmp_path / "in.csv", skip_rows=1, delimiter=";", names=["zip_code", "k"], types={"zip_code": "string"}
    )
    assert dataset.to_parquet(tmp_path / "out", partition_by="k", compression="zstd")["rows"] == 1
    assert mr.Dataset(tmp_path / "out/k=a").select("zip_code").head() == [{"zip_code": "007"}]
