import {
  categorify,
  clip,
  concat,
  Dataset,
  derive,
  dropna,
  fillMedian,
  fillMissing,
  filter,
  normalize,
  normalizeMinMax,
  rename,
  select,
  tagAsUserID,
  Workflow,
} from "millrace";
import { expect, test } from "vitest";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { expectRefusal, runSpec, table } from "./support.js";

const DATA = {
  user: "['a', 'b', 'b', 'c']",
  x: "[1, 2, 3, NULL]",
  y: "[10, 20, 30, 40]",
  items: "[[1], [], [2], [2]]",
};

test("branches read named ones, in any order, by tag, type and name", async () => {
  const branches = [
    { from: ["ids", "numbers"], columns: [{ tag: "user" }, "x"], ops: [rename({ postfix: "_1" })] },
    { from: ["numbers"], ops: [derive({ name: "sum", expr: "x + y" })] },
    { name: "ids", columns: [{ type: "string" }], ops: [categorify(), tagAsUserID()], output: false },
    { name: "numbers", columns: [{ type: "numeric" }], ops: [fillMissing()], output: false },
    { columns: [{ type: "list" }] },
  ];
  const { output } = await runSpec({ branches }, DATA);
  expect(Object.entries(output)).toEqual([
    ["user_1", [4, 3, 3, 5]],
    ["x_1", [1, 2, 3, 0]],
    ["sum", [11, 22, 33, 40]],
    ["items", [[1], [], [2], [2]]],
  ]);
});

test("before changes what is fitted, and after does not", async () => {
  const { output } = await runSpec(
    {
      before: [dropna({ columns: ["x"] }), clip({ columns: ["y"], minValue: 20 })],
      branches: [{ columns: ["x"], ops: [normalize()] }, { columns: ["y"] }],
      after: [filter({ where: "x >= 0 AND user = 'b'" }), normalizeMinMax({ columns: ["y"] })],
    },
    DATA,
  );
  expect(output).toEqual({ x: [0, 1], y: [0, 1] });
});

test("a named Derive in before adds to the input", async () => {
  const spec = { before: [derive({ name: "z", expr: "x * y" })], branches: [{ columns: ["z", "y"] }] };
  expect((await runSpec(spec, DATA)).output).toEqual({ z: [10, 40, 90, null], y: [10, 20, 30, 40] });
});

test("branches that share a filtered parent stand side by side", async () => {
  const kept = select("x", "y").pipe(filter({ where: "y > 10" }));
  const workflow = new Workflow(
    concat(kept.select("x").pipe(fillMedian()), kept.select("y").pipe(normalize())).select("y", "x"),
  );
  const [dataset, out] = [await Dataset.open(await table(DATA)), workspace()("out")];
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(out);
  expect((await readRows(out)).map(Object.values)).toEqual([
    [-1, 2],
    [0, 3],
    [1, 2.5],
  ]);
});

test.each([
  ["side by side", [select("x").pipe(normalize()), select("user").pipe(categorify())], 1],
  [
    "stacked",
    [select("x").pipe(normalize(), fillMedian(), normalizeMinMax(), normalize()), select("y").pipe(normalize())],
    3,
  ],
  ["straight after a fill", [select("x").pipe(fillMedian(), normalize())], 1],
  ["under ones that only describe", [select("items").pipe({ op: "ValueCount" }, { op: "DataStats" }, categorify())], 1],
  ["in a single table", [select("x", "y", "user").pipe(categorify({ singleTable: true }))], 1],
  ["after DropLowCardinality", [select("x", "y").pipe(categorify(), { op: "DropLowCardinality" }, normalize())], 2],
])("fitted operators %s take the fewest passes", async (_, branches, passes) => {
  const stages = new Set();
  await new Workflow(branches).fit(await Dataset.open(await table(DATA)), {
    onProgress: ({ stage }) => stages.add(stage),
  });
  expect([...stages].filter((stage) => stage.startsWith("fit"))).toHaveLength(passes);
});

test.each([
  [[{ columns: ["x"], ops: [dropna()] }, { columns: ["y"] }], /different rows.*"before" or "after"/],
  [[{ columns: ["x"] }, { columns: ["x"], ops: [normalize()] }], /Two columns are named "x"/],
  [
    [
      { name: "a", from: ["b"] },
      { name: "b", from: ["a"] },
    ],
    /reads from itself/,
  ],
  [[{ name: "first", columns: ["x"] }, { from: ["frist"] }], /no branch "frist". Did you mean "first"/],
  [
    [
      { name: "a", columns: ["x"] },
      { name: "a", columns: ["y"] },
    ],
    /Two branches are named "a"/,
  ],
  [[{ columns: ["x"], output: false }], /no column left/],
  [[{ columns: [{ tag: "item" }] }], /matches none/],
  [[{ columns: ["x"], ops: [{ op: "Normalise" }] }], /Did you mean "Normalize"/],
  [[{ columns: ["x"], ops: [{ op: "Dropna", columns: ["x"] }] }], /Put "columns" on the branch/],
])("refuses %j", (branches, message) => expectRefusal(() => runSpec({ branches }, DATA), "usage", message));
