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

test("a long line, which is parsed a slice at a time, gives what a short one would", async () => {
  const many = (length, make) => Array.from({ length }, (_, at) => make(at));
  const text = 'é😀"\\,]}\n'.repeat(20_000);
  const record = {
    id: 1,
    numbers: many(50_000, (at) => (at % 7 ? at + 0.5 : null)),
    nested: [[1.5], many(20_000, (at) => at + 0.5), []],
    struct: { text, points: many(5000, (at) => ({ x: at + 0.5, s: "[," })) },
    mixed: { list: many(20_000, (at) => [at, "a"]), text },
  };
  const escaped = JSON.stringify(record, null, 1).replaceAll("\n", " ").replaceAll("😀", "\\ud83d\\ude00");
  const long = escaped.replace('"id": 1', '"id": 9007199254740993');
  const { rows } = await convertLines(`{"mixed":1.50}\n${long}\n{"id":2}`);
  const blank = { id: null, numbers: null, nested: null, struct: null, mixed: null };
  expect(rows).toEqual([
    { ...blank, mixed: "1.50" },
    { ...record, id: 9007199254740993n, mixed: JSON.stringify(record.mixed) },
    { ...blank, id: 2n },
  ]);
});

test.each([
  ['{"a":[MANY,]}', {}, /line 2: this is not valid JSON/],
  ['{"a":[MANY}', {}, /line 2: this is not valid JSON/],
  ['{"a":[MANY],}', {}, /line 2: this is not valid JSON/],
  ['{"a":[MANY]} {"a":[]}', {}, /line 2: this is not valid JSON/],
  ['{"a":"MANY\\"}', {}, /line 2: this is not valid JSON/],
  ["[MANY]", {}, /line 2: this is not an object/],
  ['{"a":[MANY]}', { types: { a: "int32" } }, /line 2: \[10,10.*… in column "a" is not int32/],
])("the long line %s is refused", async (line, options, message) => {
  const text = `{}\n${line.replace("MANY", Array(60_000).fill(10))}\n`;
  await expect(convertLines(text, options)).rejects.toThrow(message);
});

test("a whole number that a float would round keeps its digits, though it has a point", async () => {
  const { rows } = await convertLines('{"id":9007199254740993.0,"x":9007199254740994.0}\n{"id":1.0,"x":1.0}');
  expect(rows).toEqual([
    { id: "9007199254740993.0", x: 9007199254740994 },
    { id: "1.0", x: 1 },
  ]);
});
