import { expect, test } from "vitest";
import { tune } from "../support/jobs.js";
import { convertText } from "./support.js";

const convertLines = (text, options) => convertText(text, options, "data.jsonl");

test("types follow from all the values, and integers keep every digit", async () => {
  const { kinds, rows } = await convertLines(
    '\ufeff{"id":9007199254740993,"x":1.0,"tags":["a"],"at":{"k":1},"mixed":1.50}\r\n\r\n{"id":2,"x":NaN,"tags":[],"mixed":"b: 12345678901234567","ok":true}',
  );
  expect(kinds).toEqual({ id: "int64", x: "float64", tags: "list", at: "struct", mixed: "string", ok: "bool" });
  expect(rows).toEqual([
    { id: 9007199254740993n, x: 1, tags: ["a"], at: { k: 1n }, mixed: "1.50", ok: null },
    { id: 2n, x: null, tags: [], at: null, mixed: "b: 12345678901234567", ok: true },
  ]);
});

test("tasks share the lines without losing or repeating one", async () => {
  tune({ taskRows: 7 });
  const records = Array.from({ length: 60 }, (_, at) => ({ s: `line\n${at}` }));
  expect((await convertLines(records.map((record) => JSON.stringify(record)).join("\r\n"))).rows).toEqual(records);
});

test.each([
  ['{"a":1}\n{"a":\n', {}, /line 2: this is not valid JSON/],
  ['[{"a":1}]', {}, /line 1: this is not an object/],
  ['{"a":1}\n{"a":1.5}\n', { types: { a: "int32" } }, /line 2: 1.5 in column "a" is not int32/],
  ['{"a":1}\n', { delimiter: ";" }, /--delimiter does not apply/],
])("%j is refused", async (text, options, message) => {
  await expect(convertLines(text, options)).rejects.toThrow(message);
});
