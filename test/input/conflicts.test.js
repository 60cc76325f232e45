// Files that disagree on a column's type.
import { categorify, Dataset, derive, normalize, select, Workflow } from "millrace";
import { expect, onTestFinished, test } from "vitest";
import { table } from "../operators/support.js";
import { workspace } from "../support/files.js";
import { pyarrow } from "../support/python.js";
import { convert, workflowOf } from "./support.js";

async function written(code) {
  const at = workspace();
  await pyarrow(at(), code);
  return at;
}

const valuesOf = async (locations, options) =>
  (await (await Dataset.open(locations, options)).head(9)).map(({ c }) => c);

test("durations in several units conflict with plain numbers, in any order of the files", async () => {
  const at = await written(`
    for name, value, type in [("s", 1, pa.duration("s")), ("ms", 1000, pa.duration("ms")), ("n", 5, pa.int64())]:
        write(f"{name}.parquet", {"c": pa.array([value], type)})`);
  const files = (order) => order.split(" ").map((name) => at(`${name}.parquet`));
  for (const order of ["s ms n", "s n ms", "ms s n", "ms n s", "n s ms", "n ms s"]) {
    const { message } = await convert(files(order)).catch((error) => error);
    expect(message).toMatch(/duration\[(m?s)\] in \S+\/\1\.parquet.*--type "c=duration/);
    expect(message).toContain(`int64 in ${at("n.parquet")}`);
  }
  expect(await valuesOf(files("s ms"))).toEqual([1000, 1000]);
  expect(await valuesOf(files("s ms n"), { types: { c: "duration[ms]" } })).toEqual([1000, 1000, 5]);
});

test.each([
  ['pa.array([1], pa.duration("s"))', "[1.5]"],
  ['pa.array([[1]], pa.list_(pa.duration("s")))', "[[1]]"],
  ['pa.array([1], pa.time64("us"))', "[1]"],
  ['pa.array([1], pa.timestamp("us"))', "[1]"],
  ["pa.array([1], pa.date32())", "pa.array([1], pa.int32())"],
])("%s conflicts with %s", async (timed, plain) => {
  const at = await written(`write("a.parquet", {"c": ${timed}}); write("b.parquet", {"c": ${plain}})`);
  const files = [at("a.parquet"), at("b.parquet")];
  for (const order of [files, files.toReversed()]) await expect(convert(order)).rejects.toThrow(/"c" is .*, but /);
});

const structs = () =>
  written(`
    write("f/1.parquet", {"n": [1], "u": [{"a": 1, "b": "x", "v": {"p": 1, "q": 1}}], "l": [[{"a": 1, "b": "x"}]]})
    write("f/2.parquet", {"n": [2], "u": [{"a": 2, "b": 5, "v": {"p": 2, "q": "x"}}], "l": [[{"a": 2, "b": 5}]]})
    write("f/3.parquet", {"n": [3], "u": [{"a": 3, "b": [1.5], "v": {"p": 3}}], "l": [[]]})
    write("lacking.parquet", {"u": [{"a": 4}]})
    write("scalar.parquet", {"u": [4]})`);

async function run(branch, dataset, later = dataset) {
  const workflow = workflowOf([branch]);
  await workflow.fit(dataset);
  return workflow.transform(later).head(9);
}

test("a conflict in a struct's field stops only a job that reads that field", async () => {
  const at = await structs();
  const dataset = await Dataset.open(at("f"));
  expect(await run(select("u.a", "u.v.p", "l.a"), dataset)).toEqual([
    { "u.a": 1, "u.v.p": 1, "l.a": [1] },
    { "u.a": 2, "u.v.p": 2, "l.a": [2] },
    { "u.a": 3, "u.v.p": 3, "l.a": [] },
  ]);
  expect(await run(select("n"), dataset.filter("u.a = 2"))).toEqual([{ n: 2 }]);
  const kept = new Workflow({ before: [{ op: "Filter", where: "n = 2" }], branches: [{ columns: ["u.a"] }] });
  await kept.fit(dataset);
  expect(await kept.transform(dataset).head(9)).toEqual([{ "u.a": 2 }]);
  await kept.dispose();

  const conflict = /is .*struct<.* in \S+1\.parquet, but .* in \S+2\.parquet/;
  for (const name of ["u", "u.b", "u.v", "u.v.q", "l.b"])
    await expect(run(select(name), dataset)).rejects.toThrow(conflict);
  for (const expr of ["u.b IS NULL", "u['b'] IS NULL"]) {
    await expect(run(select("n").pipe(derive({ expr, name: "z" })), dataset)).rejects.toThrow(conflict);
    expect(() => dataset.filter(expr)).toThrow(conflict);
  }
  await expect(convert(at("f"))).rejects.toThrow(conflict);
  await expect(run(select("u.a"), await Dataset.open([at("f"), at("scalar.parquet")]))).rejects.toThrow(conflict);
});

test("in later data, only the fields that a workflow reads must suit it", async () => {
  const at = await structs();
  const open = (name) => Dataset.open(at(name));
  for (const fit of ["f", "f/1.parquet"]) {
    const later = async (name) =>
      (await run(select("u.a"), await open(fit), await open(name))).map((row) => row["u.a"]);
    expect([await later("f"), await later("f/2.parquet"), await later("lacking.parquet")]).toEqual([
      [1, 2, 3],
      [2],
      [4],
    ]);
  }
  await expect(run(select("u.b"), await open("f/1.parquet"), await open("f"))).rejects.toThrow(/2\.parquet/);
  await expect(run(select("u.b"), await open("f/1.parquet"), await open("f/2.parquet"))).rejects.toThrow(/fitted on/);
});

test("a workflow fitted beside such a conflict is saved, served and updated", async () => {
  const at = await structs();
  const fitted = workflowOf([select("u.a").pipe(normalize())]);
  await fitted.fit(await Dataset.open(at("f")));
  await fitted.save(at("saved"));
  const workflow = await Workflow.load(at("saved"));
  onTestFinished(() => workflow.dispose());
  await workflow.prepare();
  for (const b of ["x", 5, [1.5], null])
    expect(workflow.transformRow({ u: { a: 2.5, b, v: { p: 1, q: 2 } } })).toEqual({ "u.a": 0.5 });
  await workflow.update(await Dataset.open(at("lacking.parquet")));
  const [row] = await workflow.transform(await Dataset.open(at("f"))).head(1);
  expect(row["u.a"]).toBeCloseTo(-1.5 / Math.sqrt(5 / 3));
  await fitted.update(await Dataset.open(await table("SELECT {a: 2.5::DOUBLE, b: [1], v: {p: 1, q: 2}} AS u")));
  await fitted.prepare();
  expect(fitted.transformRow({ u: { a: 2.125, b: "x", v: { p: 1, q: 2 } } })).toEqual({ "u.a": 0 });
});

test.each([
  ['[float("nan")]', '["a"]', "string"],
  ['[float("nan")]', "[True]", "bool"],
  ['[float("nan")]', "[dt.date(2024, 1, 31)]", "date"],
  ["pa.array([None], pa.float64())", '["a"]', "string"],
  ["pa.array([None], pa.int32())", '["a"]', "string"],
])("%s without statistics, beside %s, names the flag that reads it as blank", async (blank, full, type) => {
  const at = await written(
    `write("d/1.parquet", {"c": ${full}}); write("d/2.parquet", {"c": ${blank}}, write_statistics=False)`,
  );
  const [flag, types] = [`--type "c=${type}"`, { c: type }];
  await expect(convert(at("d"))).rejects.toThrow(new RegExp(`${flag}.*blank.*NaN`));
  expect(await valuesOf(at("d"), { types })).toEqual([...(await valuesOf(at("d/1.parquet"))), null]);

  const fit = await Dataset.open(at("d/1.parquet"));
  const later = async (options) =>
    run(select("c").pipe(categorify()), fit, await Dataset.open(at("d/2.parquet"), options));
  await expect(later()).rejects.toThrow(new RegExp(`blank.*NaN.*${flag}`));
  expect(await later({ types })).toEqual([{ c: 1 }]);
});

test("floats that have a value are not taken for blank", async () => {
  const at = await written(`write("a.parquet", {"c": [float("nan"), 1.0]})`);
  for (const c of ["date", "bool", "timestamp", "binary"])
    await expect(convert(at("a.parquet"), { types: { c } })).rejects.toThrow(/column "c".*cannot be converted/s);
});
