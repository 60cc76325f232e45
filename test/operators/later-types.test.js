// Data whose types are not quite those of the fit.
import { Field, List, Null, Table, vectorFromArray } from "apache-arrow";
import {
  categorify,
  differenceLag,
  filter,
  hashBucket,
  hashedCross,
  joinExternal,
  joinGroupby,
  listSlice,
  sort,
  targetEncoding,
} from "millrace";
import { expect, test } from "vitest";
import { workspace, writeArrow } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { expectRefusal, plain, run, runSpec, table } from "./support.js";

const keyed = (...more) => ({
  branches: [
    { columns: ["x"], ops: [hashBucket({ numBuckets: 1000 })] },
    { columns: [["x", "k"]], ops: [hashedCross({ numBuckets: 1000 })] },
    { columns: [["x", "k"]], ops: [categorify({ encodeType: "combo" })] },
    ...more,
  ],
});
const times = (type) => ({ x: `['2024-01-01 00:00:01', '2024-01-01 00:00:03']::${type}[]`, k: "[1, 1]" });

test("timestamps in a finer unit give the same hashes, tuples, matches and lags", async () => {
  const side = await table({ x: times("TIMESTAMP_MS").x, v: "[7, 8]" });
  const spec = {
    before: [sort({ by: "k" }), joinExternal({ table: side, on: "x" })],
    ...keyed({ columns: ["x"], ops: [differenceLag({ partitionCols: "k" })] }, { columns: ["v"] }),
  };
  const { output } = await runSpec(spec, times("TIMESTAMP_MS"), times("TIMESTAMP"));
  expect(output).toMatchObject({ x_k: [3, 4], v: [7, 8], x_difference_lag_1: [null, 2000] });
  expect(output).toEqual((await runSpec(spec, times("TIMESTAMP_MS"))).output);
});

test("a timestamp too fine for the fitted unit is refused, unless it only passes through", async () => {
  const fine = { x: "['2024-01-01 00:00:01.000001']::TIMESTAMP[]", k: "[1]" };
  await expectRefusal(() => runSpec(keyed(), times("TIMESTAMP_MS"), fine), "data", /"x".*does not fit timestamp/s);
  const { output } = await run([filter({ where: "k = 1" }), sort({ by: "x" })], times("TIMESTAMP_MS"), fine);
  expect(output.k).toEqual([1]);
});

test("wider floats give the same hashes and tuples", async () => {
  const floats = (type) => ({ x: `[0.1, 0.7]::${type}[]`, k: "[1, 1]" });
  const { output } = await runSpec(keyed(), floats("FLOAT"), floats("DOUBLE"));
  expect(output.x_k).toEqual([3, 4]);
  expect(output).toEqual((await runSpec(keyed(), floats("FLOAT"))).output);
});

test("JoinGroupby's extremes survive a source that has widened", async () => {
  const extremes = joinGroupby({ contCols: ["n", "f"], stats: ["min", "max"] });
  const spec = { branches: [{ columns: ["k"], ops: [extremes] }, { columns: ["n", "f"] }] };
  const rows = (int, float) => ({ k: "[1, 1, NULL]", n: `[-5, 6, 7]::${int}[]`, f: `[0.5, 1.5, 2.5]::${float}[]` });
  const { output } = await runSpec(spec, rows("INT", "FLOAT"), rows("BIGINT", "DOUBLE"));
  expect(output).toMatchObject({ k_n_min: [-5, -5, 7], k_n_max: [6, 6, 7], k_f_max: [1.5, 1.5, 2.5] });
});

test("columns that had no type at the fit", async () => {
  const nulls = vectorFromArray([null, null], new Null());
  const list = vectorFromArray([[], []], new List(new Field("item", new Null(), true)));
  const untyped = new Table({ k: nulls, none: nulls, list, y: vectorFromArray(Int32Array.of(0, 1)) });
  for (const field of untyped.schema.fields) field.nullable = true;
  const fit = writeArrow(workspace()("untyped.parquet"), untyped);
  const branches = [
    { columns: ["k"], ops: [targetEncoding({ target: "y" })] },
    { columns: ["k"], ops: [joinGroupby({ contCols: [] })] },
    { columns: ["k"], ops: [categorify({ vocabs: { k: await table({ k: "['b', 'a']" }) } })] },
    { columns: ["none", "list"], ops: [listSlice({ start: 2, pad: true })] },
  ];
  const later = await table({ k: "['a', NULL]", none: "[[1, 2, 3], NULL]", list: "[[4], []]" });
  const { rows } = await runWorkflow({ branches }, fit, later);
  expect(rows.map((row) => plain(Object.values(row)))).toEqual([
    [0.5, null, 4, [1, 2], [4, 0]],
    [0.5, 2, 1, null, [0, 0]],
  ]);
});
