import { FLOAT32, FLOAT64, INT32, INT64, vectorOf } from "@millrace/core";
import fc from "fast-check";
import { expect, test } from "vitest";
import { accumulateSorted, createArena, GroupSums, SlidingSum, slice } from "../dist/index.js";

const arena = createArena(16 << 20);
const scaled = (span) =>
  fc
    .tuple(fc.integer({ min: -(2 ** 31), max: 2 ** 31 - 1 }), fc.integer({ min: -span, max: span }))
    .map(([digits, power]) => (digits / 7) * 2 ** power);

const COLUMNS = {
  "floats of one size": [FLOAT64, scaled(3)],
  "floats of many sizes": [FLOAT64, scaled(22)],
  "subnormal floats": [FLOAT64, scaled(3).map((value) => value * 2 ** -1060)],
  float32: [FLOAT32, scaled(20)],
  int32: [INT32, fc.integer()],
  "small int64": [INT64, fc.bigInt({ min: -(2n ** 53n) + 1n, max: 2n ** 53n - 1n })],
  int64: [INT64, fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n })],
};

test.each(Object.keys(COLUMNS))("sliding sums of %s have the bits of sums by group", (name) => {
  const [type, value] = COLUMNS[name];
  const sums = new GroupSums({ withSquares: true });
  const columns = fc.array(fc.option(value), { minLength: 1, maxLength: 30, size: "max" });
  const property = fc.property(columns, fc.integer({ min: 1, max: 12 }), (given, length) => {
    const scope = arena.open("the test");
    const values = vectorOf(scope, type, given);
    const ends = Int32Array.from(given, (_, row) => row + 1);
    const starts = ends.map((end) => Math.max(0, end - length));
    for (const result of ["sum", "mean", "std"]) {
      const byGroup = [...ends].map((end, row) => {
        const frame = slice(scope, values, starts[row], end);
        const finish = (inner, states) => [sums.finish(inner, states, result)];
        return accumulateSorted(scope, sums, frame, Int32Array.of(0, frame.length), finish)[0].values[0];
      });
      expect([...new SlidingSum(scope, result).over(scope, values, { starts, ends }).results.values]).toEqual(byGroup);
    }
    scope[Symbol.dispose]();
  });
  fc.assert(property, { seed: 16, numRuns: 40 });
});
