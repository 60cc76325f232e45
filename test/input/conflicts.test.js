// Files that disagree on a column's type.
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { workspace } from "../support/files.js";
import { pyarrow } from "../support/python.js";
import { convert } from "./support.js";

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
