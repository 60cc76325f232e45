import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { disposed, plain } from "../serving/helpers.js";
import { expectCaseOutput, loadCase } from "../support/cases.js";
import { cli } from "../support/cli.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";

const nvtabular = (...path) => fixture("nvtabular", ...path);
const unique = (name) => nvtabular(`workflow/artifacts/node_6/categories/unique.${name}.parquet`);

/** Imports the fixture after a change to its graph. Quoted NaN, Infinity and 2^63 - 1 are written bare, as Python does. */
async function importChanged(change, ...flags) {
  const at = workspace();
  cpSync(nvtabular("workflow"), at("theirs"), { recursive: true });
  const graph = JSON.parse(readFileSync(at("theirs/graph.json"), "utf8"));
  change(graph.nodes, graph);
  writeFileSync(at("theirs/graph.json"), JSON.stringify(graph).replace(/"(NaN|Infinity|9223372036854775807)"/g, "$1"));
  const result = await cli(["import", at("theirs"), "--save", at("ours"), ...flags]);
  return { ...result, at, load: () => Workflow.load(at("ours"), { threads: 1 }) };
}

test("an imported workflow reproduces NVTabular's output, and can take in new values", async () => {
  const { at, load, stderr } = await importChanged(() => {});
  expect(stderr).toMatch(/^Imported 40 outputs/m);
  const workflow = disposed(await load());
  const apply = await Dataset.open(nvtabular("apply.parquet"));
  await workflow.transform(apply).toParquet(at("out"));
  const exactly = { ...loadCase("pipeline-criteo"), expected: nvtabular("expected.parquet"), atol: 1e-15, rtol: 1e-15 };
  await expectCaseOutput(exactly, await readRows(at("out")));

  const before = await workflow.vocabulary("C1");
  expect(before.values).toEqual((await readRows(unique("C1"))).map(({ C1 }) => C1));
  const { warnings } = await workflow.update(apply);
  expect(warnings).toEqual([expect.stringMatching(/^Normalize of "I1".*imported without its counts/)]);
  expect((await workflow.vocabulary("C1")).values.slice(0, before.size)).toEqual(before.values);
});

test("medians, ranges, Python's bare numbers and the data's own types carry over", async () => {
  const each = (node, value) => Object.fromEntries(node.input_schema.map(({ name }) => [name, value]));
  const { load } = await importChanged(
    (nodes) => {
      const state = (node, op_class, op_state) => Object.assign(node, { op_class, op_params: {}, op_state });
      state(nodes[1], "nvtabular.ops.fill.FillMedian", { medians: { ...each(nodes[1], 1.5), I2: "NaN" } });
      nodes[2].op_params.max_value = "Infinity";
      state(nodes[5], "nvtabular.ops.normalize.NormalizeMinMax", {
        mins: each(nodes[5], 0.5),
        maxs: each(nodes[5], 4.5),
      });
    },
    "--like",
    nvtabular("fit.parquet"),
  );
  const workflow = await load();
  await workflow.prepare();
  const [row] = await readRows(nvtabular("apply.parquet"));
  const [{ C1 }] = await readRows(unique("C1"));
  expect(workflow.transformRow({ ...row, I1: null, I2: null, C1: String(C1) })).toMatchObject({
    I1: 0.25,
    I2: null,
    C1: 3,
  });
});

test.each([
  [
    "operators with no exact counterpart",
    (nodes) => {
      nodes[1].op_class = "merlin.dag.ops.udf.UDF";
      nodes[2].op_params.mode = "soft";
      nodes[6].op_params.num_buckets = 10;
    },
    /Categorify \(node 6\): with num_buckets.*UDF \(node 1\): it calls a Python function.*Clip \(node 2\): its option "mode"/s,
  ],
  [
    "a path that leaves the folder",
    (nodes) => (nodes[6].op_state.categories[0].path = "../../../x.parquet"),
    /outside/,
  ],
  ["a cycle", (nodes) => (nodes[0].parent_ids = [2]), /depends on itself/],
  ["a lost mean", (nodes) => delete nodes[5].op_state.means.I3, /no finite number for "I3" in "means"/],
  ["a newer format", (_, graph) => (graph.format_version = 2), /format version 2/],
  [
    "the wrong vocabulary",
    (nodes) => (nodes[6].op_state.categories[0].path = "categories/unique.C10.parquet"),
    /lists 27 ids for "C1"/,
  ],
])("%s is refused by name, and nothing is saved", async (_name, change, message) => {
  const { status, stderr, load } = await importChanged(change);
  expect([status > 0, stderr]).toEqual([true, expect.stringMatching(message)]);
  await expect(load()).rejects.toThrow(/no saved workflow/);
});

test("a pickled save is not loaded, but its vocabulary files can be used", async () => {
  const at = workspace();
  writeFileSync(at("workflow.pkl"), "not read");
  const refused = await cli(["import", at(), "--save", at("ours")]);
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringMatching(/pickle.*vocabs/) });

  const vocabs = { C1: unique("C1"), C2: unique("C2") };
  const apply = await Dataset.open(nvtabular("apply.parquet"));
  const workflow = disposed(new Workflow(select("C1", "C2").pipe(categorify({ vocabs })), { threads: 1 }));
  await workflow.fit(apply);
  await workflow.prepare();
  const expected = plain(await readRows(nvtabular("expected.parquet"))).map(({ C1, C2 }) => ({ C1, C2 }));
  expect(workflow.transformRows(await readRows(nvtabular("apply.parquet")))).toEqual(expected);

  const shifted = new Workflow(select("C1", "C2").pipe(categorify({ vocabs, numBuckets: 4 })), { threads: 1 });
  await expect(shifted.fit(apply)).rejects.toThrow(/start at 3, but those of "C1" would start at 6/);
});

test.each(["unique.x.parquet", "entries.parquet"])("an entry that %s has twice is refused", async (name) => {
  const file = await writeQuery(workspace()(name), "SELECT unnest(['a', 'b', 'a']) AS x");
  const workflow = new Workflow(select("x").pipe(categorify({ vocabs: { x: file } })), { threads: 1 });
  await expect(workflow.fit(Dataset.fromRows([{ x: "a" }]))).rejects.toThrow(/has "a" twice/);
});

/** Imports a graph of `[operator, params, sources, inputs, outputs, state]` nodes, whose last is the output. */
async function importNodes(types, ...steps) {
  const schema = (names) =>
    names.map((name) => ({ name, dtype: { name: types[name] ?? "float64" }, is_list: name === "items" }));
  const { load, status, stderr } = await importChanged((nodes, graph) => {
    // The last node takes the id of the fixture's Categorify, and so finds its vocabularies.
    const first = 7 - steps.length;
    const made = steps.map(([op, op_params, [parent, ...others], inputs, outputs = inputs, op_state = {}], at) => ({
      id: first + at,
      op_class: `nvtabular.ops.${op}`,
      op_params,
      op_state,
      parent_ids: parent === undefined ? [] : [first + parent],
      dependency_ids: others.map((other) => first + other),
      input_schema: schema(inputs),
      output_schema: schema(outputs),
    }));
    nodes.splice(0, nodes.length, ...made);
    graph.output_node_id = 6;
  });
  expect([status, stderr]).toEqual([0, expect.stringContaining("Imported")]);
  const workflow = await load();
  await workflow.prepare();
  return workflow;
}

test("the columns of a joint group share the imported vocabulary", async () => {
  const state = {
    categories: [
      { key: ["to-from"], path: "categories/unique.C1.parquet" },
      { key: ["C2"], path: "categories/unique.C2.parquet" },
    ],
    storage_name: { to: "to-from", from: "to-from" },
  };
  const columns = ["C2", "to", "from"];
  const workflow = await importNodes(
    {},
    ["SelectionOp", {}, [], columns],
    ["Categorify", { encode_type: "joint", name_sep: "-" }, [0], columns, columns, state],
  );
  const [shared, own] = [await readRows(unique("C1")), await readRows(unique("C2"))];
  const row = { C2: Number(own[1].C2), to: shared[2].C1, from: shared[0].C1 };
  expect(workflow.transformRow(row)).toEqual({ C2: 4, to: 5, from: 3 });
  expect(workflow.transformRow({ ...row, to: null, from: 0.5 })).toEqual({ C2: 4, to: 1, from: 2 });
});

test("Bucketize, LogOp, Rename and Dropna carry over, on branches that part and join", async () => {
  const outputs = ["x_bin", "y_bin", "log"];
  const workflow = await importNodes(
    {},
    ["SelectionOp", {}, [], ["x", "y"]],
    ["Bucketize", { boundaries: { x: [1, 5], y: [0] } }, [0], ["x", "y"]],
    ["Rename", { f: null, postfix: "_bin", name: null }, [1], ["x", "y"], ["x_bin", "y_bin"]],
    ["LogOp", {}, [0], ["x"]],
    ["Rename", { f: null, postfix: null, name: "log" }, [3], ["x"], ["log"]],
    ["ConcatColumns", {}, [2, 4], outputs],
    ["Dropna", {}, [5], outputs],
  );
  const rows = [
    { x: 5, y: -1 },
    { x: null, y: 1 },
    { x: 0, y: null },
  ];
  expect(workflow.transformRows(rows)).toEqual([
    { x_bin: 2, y_bin: 0, log: Math.fround(Math.log(6)) },
    { x_bin: 0, y_bin: 1, log: 0 },
  ]);
});

const NO_END = "9223372036854775807";

test.each([
  [{ start: 0, end: 2 }, [1, 2]],
  [{ start: 1, end: NO_END }, [2, 3]],
  [{ start: -4, end: NO_END, pad: true, pad_value: 9 }, [1, 2, 3, 9]],
])("ListSlice %j carries over", async (params, items) => {
  const workflow = await importNodes(
    { items: "int64" },
    ["SelectionOp", {}, [], ["items"]],
    ["ListSlice", { pad: false, pad_value: 0, ...params }, [0], ["items"]],
  );
  expect(workflow.transformRow({ items: [1, 2, 3] })).toEqual({ items });
});
