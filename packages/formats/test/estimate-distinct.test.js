import { vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { expect, test } from "vitest";
import { estimateDistinct } from "../dist/parquet/estimate-distinct.js";

const ROWS = 40_000;
const scrambled = (row) => Math.imul(Math.imul(row, 0x9e3779b1) ^ (row >> 3), 0x85ebca6b) >>> 1;

function estimate(valueAt, most = ROWS / 2) {
  const scope = createArena(2 ** 23).open("the test");
  const values = Array.from({ length: ROWS }, (_, row) => valueAt(row));
  return estimateDistinct(scope, vectorOf(scope, { kind: "int32" }, values), most);
}

test.each([7, 997, 9973])("values drawn from %d are estimated within a factor of two", (distinct) => {
  expect(Math.abs(Math.log2(estimate((row) => scrambled(row) % distinct) / distinct))).toBeLessThan(1);
});

test("a fill value among distinct ones does not make them look few", () => {
  expect(estimate((row) => (row % 10 === 0 ? -1 : row), 10 * ROWS)).toBeGreaterThan(10 * ROWS);
});
