// A later value that the fitted type would round is never taken for another key, in any format.
import { categorify, Dataset, fillMissing, normalize, select } from "millrace";
import { expect, test } from "vitest";
import { convert, convertText, workflowOf, writeFiles } from "../input/support.js";
import { table } from "../operators/support.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const parquetOf = async (x) => Dataset.open(await table({ x }));
const textOf = (name, text, options) => Dataset.open(writeFiles({ [name]: text })(name), options);

async function fittedOn(x, operator = categorify()) {
  const workflow = workflowOf(select("x").pipe(operator));
  await workflow.fit(await (typeof x === "string" ? parquetOf(x) : x));
  await workflow.prepare();
  return workflow;
}

async function applied(workflow, dataset) {
  const out = workspace()("out");
  await workflow.transform(await dataset).toParquet(out);
  return (await readRows(out)).map(({ x }) => Number(x));
}

const LARGE_FLOATS = "[9007199254740992, 1, 1]::DOUBLE[]";
const wholeNumbers = (digits) => [
  () => parquetOf(`[${digits}]::BIGINT[]`),
  () => textOf("a.csv", `x\n${digits}\n`),
  () => textOf("a.csv", `x\n${digits}.0\n`),
  () => textOf("a.jsonl", `{"x":${digits}}\n`),
];

test("an integer that a float key cannot hold is refused, and one that it can gets its id", async () => {
  const workflow = await fittedOn(LARGE_FLOATS);
  for (const open of wholeNumbers("9007199254740992")) expect(await applied(workflow, open())).toEqual([4]);
  expect(workflow.transformRow({ x: 2n ** 53n })).toEqual({ x: 4 });
  for (const open of wholeNumbers("9007199254740993")) {
    await expect(applied(workflow, open())).rejects.toThrow(/9007199254740993/);
    await expect(workflow.update(await open())).rejects.toThrow(/9007199254740993/);
  }
  expect(() => workflow.transformRow({ x: 2n ** 53n + 1n })).toThrow(/9007199254740993 cannot be held exactly/);
});

test("text and live values are rounded where they are no keys, or --type asks for floats", async () => {
  const text = "x\n9007199254740993\n";
  const filling = await fittedOn(LARGE_FLOATS, fillMissing());
  expect(await applied(filling, textOf("a.csv", text))).toEqual([2 ** 53]);
  expect(filling.transformRow({ x: 2n ** 53n + 1n })).toEqual({ x: 2 ** 53 });
  const declared = textOf("a.csv", text, { types: { x: "float64" } });
  expect(await applied(await fittedOn(LARGE_FLOATS), declared)).toEqual([4]);
});

test("a bigint is not rounded into a float32 key", async () => {
  const workflow = await fittedOn("[16777216]::FLOAT[]");
  expect(workflow.transformRows([{ x: 16777216n }, { x: 16777217n }])).toEqual([{ x: 3 }, { x: 2 }]);
});

test("JSON Lines keep every digit of a decimal", async () => {
  const workflow = await fittedOn("['0.123456789012345678', '0.123456789012345680', '15']::DECIMAL(38, 18)[]");
  const lines = '{"x":0.123456789012345678}\n{"x":0.12345678901234568}\n{"x":1.5e1}\n';
  expect(await applied(workflow, textOf("a.jsonl", lines))).toEqual([3, 4, 5]);
});

test("a float32 that may have lost digits is no decimal key", async () => {
  const workflow = await fittedOn("[16777216, 16777217]::DECIMAL(38, 0)[]");
  await expect(applied(workflow, parquetOf("[16777217]::FLOAT[]"))).rejects.toThrow(/may already have lost digits/);
});

test.each(["DOUBLE", "FLOAT"])("a decimal is a %s key only if that is written as it is", async (type) => {
  const decimals = (list) => parquetOf(`${list}::DECIMAL(38, 20)[]`);
  const workflow = await fittedOn(`[0.1, 0.7, 0.7]::${type}[]`);
  const long = "['0.10000000000000000001']";
  await expect(applied(workflow, decimals(long))).rejects.toThrow(/0\.10000000000000000001 has more digits/);
  await expect(workflow.update(await decimals(long))).rejects.toThrow(/has more digits/);
  await workflow.update(await decimals("['0.5']"));
  expect(await applied(workflow, decimals("['0.1', '0.7', '0.5', '0.3']"))).toEqual([4, 3, 5, 2]);
  expect(await applied(await fittedOn(`[0, 2]::${type}[]`, normalize()), decimals(long))).toHaveLength(1);
});

test("a fit on plain integers does not settle what a later separator means", async () => {
  const workflow = await fittedOn("[12, 999]::BIGINT[]", fillMissing());
  for (const cell of ["1,234", "1.234"])
    await expect(applied(workflow, textOf("a.csv", `u;x\n1;${cell}\n`))).rejects.toThrow(/Pass --decimal/);
  expect(await applied(workflow, textOf("a.csv", "u;x\n1;1,234\n", { decimal: "." }))).toEqual([1234]);
  expect(await applied(workflow, textOf("a.csv", "u;x\n1;1,234\n", { decimal: "," }))).toEqual([1.234]);
  const grouped = await fittedOn(textOf("a.csv", "u;x\n1;1,234,567\n"), fillMissing());
  expect(await applied(grouped, textOf("a.csv", "u;x\n1;1,234\n"))).toEqual([1234]);
});

test("--type float32 makes no infinity of a finite number", async () => {
  const options = { types: { x: "float32" } };
  await expect(convert(await table({ x: "[1e300]" }), options)).rejects.toThrow(/1e\+300 does not fit float32/);
  await expect(convertText("x\n1e300\n", options)).rejects.toThrow(/"1e300" in column "x" is not float32/);
  await expect(convertText('{"x":1e300}', options, "a.jsonl")).rejects.toThrow(/is not float32/);
  expect((await convertText("x\ninf\n", options)).rows).toEqual([{ x: Number.POSITIVE_INFINITY }]);
});
