import { Dataset, Workflow } from "millrace";
import { expect, onTestFinished, test } from "vitest";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const dataset = Dataset.fromRows([{ x1: 1, x2: 2, label: 0, city: "Oslo", user: { age: 30 } }]);

async function firstRow(...branches) {
  const workflow = Workflow.fromSpec({ branches });
  onTestFinished(() => workflow.dispose());
  await workflow.fit(dataset);
  return (await workflow.transform(dataset).head(1))[0];
}
const namesOf = async (...branches) => Object.keys(await firstRow(...branches)).join(" ");
const renaming = (options) => ({ columns: ["x*"], ops: [{ op: "Rename", ...options }] });

test.each([
  [[{ columns: [{ type: "numeric", except: ["label"] }] }], "x1 x2"],
  [[{ columns: [{ columns: ["*"], except: ["x1..x2", "none*", { type: "string" }] }] }], "label user"],
  [
    [{ columns: [{ rest: true, except: ["user"] }] }, { columns: ["x*"] }, { columns: ["city"], output: false }],
    "label x1 x2",
  ],
  [[{ columns: ["*"] }, { columns: [{ rest: true }], ops: [{ op: "Normalize" }] }], "x1 x2 label city user"],
  [[renaming({ names: { x1: "x2", x2: "x1" } })], "x2 x1"],
  [[renaming({ names: { x1: "a" }, prefix: "p_", postfix: "_q" })], "p_a_q p_x2_q"],
])("%j gives %s", async (branches, names) => expect(await namesOf(...branches)).toBe(names));

test.each([
  [[{ columns: [{ type: "numeric", except: ["lable"] }] }], /Did you mean "label"/],
  [[{ columns: [{ columns: ["x1"], except: ["x*"] }] }], /leaves out all that it matches/],
  [[{ columns: [{ rest: true }] }, { columns: [{ rest: true }] }], /both select the rest/],
  [
    [
      { name: "a", columns: ["x1"] },
      { from: ["a"], columns: [{ rest: true }] },
    ],
    /no "from"/,
  ],
  [[renaming({ names: { x3: "a" } })], /names has "x3", which is not selected/],
  [[renaming({ names: { x1: "x2" } })], /Two columns are named "x2"/],
])("refuses %j", (branches, message) => expect(firstRow(...branches)).rejects.toThrow(message));

test("suffix tells a side table's column from the input's", async () => {
  const table = await writeQuery(workspace()("side.parquet"), "SELECT 'Oslo' AS city, 'a' AS x1, 'b' AS other");
  const join = { op: "JoinExternal", table, on: "city", suffix: "_city" };
  expect(await firstRow({ columns: ["city", "x1"], ops: [join] })).toMatchObject({ x1_city: "a", other: "b" });
});

test("a Dataset selects the fields of structs", async () => {
  expect(await dataset.select("user.age", "city").head()).toEqual([{ "user.age": 30, city: "Oslo" }]);
});
