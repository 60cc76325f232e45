import { valueAt } from "@millrace/core";
import { batchesFromArrow, fieldsFromArrow } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import * as arrow from "apache-arrow";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(64 << 20).open("the test");
const TYPES = {
  Bool: new arrow.Bool(),
  Utf8: new arrow.Utf8(),
  LargeUtf8: new arrow.LargeUtf8(),
  Utf8View: new arrow.Utf8View(),
};

function valuesOf(vector, mostBytes) {
  const { schema, data } = new arrow.Table({ x: vector }).batches[0];
  const values = [];
  for (const { columns } of batchesFromArrow(scope, fieldsFromArrow(schema), data, mostBytes))
    for (let row = 0; row < columns[0].length; row++) values.push(valueAt(columns[0], row));
  return values;
}

const text = fc.oneof(fc.string({ unit: "grapheme", maxLength: 14 }), fc.string({ maxLength: 300, size: "max" }));

test.each([
  ["Bool", fc.boolean()],
  ["Utf8", text],
  ["LargeUtf8", text],
  ["Utf8View", text],
])("any slice of %s, in steps of any size, has Arrow's values", (type, value) => {
  const values = fc.array(fc.option(value), { minLength: 20, maxLength: 150 });
  const property = fc.property(values, fc.nat(19), fc.integer({ min: 1, max: 4000 }), (given, start, bytes) => {
    expect(valuesOf(arrow.vectorFromArray(given, TYPES[type]).slice(start), bytes)).toEqual(given.slice(start));
  });
  fc.assert(property, { seed: 2, numRuns: 40 });
});

test.each([
  ["Utf8", ({ valueOffsets }) => valueOffsets.fill(50, 1, 2), "its offsets go backwards"],
  ["LargeUtf8", ({ valueOffsets }) => valueOffsets.fill(2n ** 32n + 20n, 1, 2), "its offsets go backwards"],
  ["LargeUtf8", ({ valueOffsets }) => valueOffsets.fill(2n ** 20n, 2, 3), "its offsets point outside their values"],
  ["Utf8View", ({ values }) => values.fill(9, 8, 9), "a view points outside its values"],
  ["Utf8View", ({ values }) => values.fill(255, 15, 16), "a view points outside its values"],
])("damage to %s is named", (type, damage, finding) => {
  const vector = arrow.vectorFromArray(["twenty letters long.", "and a second like it"], TYPES[type]);
  damage(vector.data[0]);
  expect(() => valuesOf(vector)).toThrow(finding);
});

test("a step stays within its memory, though a dictionary is spelt out to far more than is stored", () => {
  const words = Array.from({ length: 30_000 }, (_, row) => (row < 20_000 ? "" : `${row % 2}`.repeat(900)));
  const { schema, data } = arrow.tableFromArrays({ x: words }).batches[0];
  const sizes = [];
  for (const { columns } of batchesFromArrow(scope, fieldsFromArrow(schema), data, 2 ** 20))
    sizes.push(columns[0].bytes.length);
  expect(Math.max(...sizes)).toBeLessThan(2 ** 20);
  expect([sizes.length < 40, sizes.reduce((a, b) => a + b)]).toEqual([true, 9_000_000]);
});

function stepsOver(words, rows, mostBytes) {
  const dictionary = arrow.vectorFromArray(words, new arrow.Utf8());
  const type = new arrow.Dictionary(dictionary.type, new arrow.Int32());
  const indices = Int32Array.from({ length: rows }, (_, row) => row % words.length);
  const x = arrow.makeVector(arrow.makeData({ type, data: indices, dictionary }));
  const { schema, data } = new arrow.Table({ x }).batches[0];
  return batchesFromArrow(scope, fieldsFromArrow(schema), data, mostBytes);
}

test("a dictionary that is larger than a step does not count towards it", () => {
  const words = Array.from({ length: 50_000 }, (_, at) => `${at}`.padEnd(40));
  expect(Array.from(stepsOver(words, 1000, 2 ** 20), ({ rows }) => rows)).toEqual([1000]);
});

test("a step that would be spelt out to 2 GiB is tried again with fewer rows", () => {
  const [{ rows }] = stepsOver(["x".repeat(100_000)], 33_000, 2 ** 24);
  expect(rows).toBe(128);
});
