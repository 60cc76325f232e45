import { FLOAT64, fixedVector } from "@millrace/core";
import { createArena, logOfOnePlus } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const arena = createArena(64 << 20);

function expectPlatformsLogs(numbers) {
  const scope = arena.open("the test");
  const { values } = logOfOnePlus(scope, fixedVector(FLOAT64, scope.copy(Float64Array, Float64Array.from(numbers))));
  expect(numbers.filter((x, row) => !Object.is(values[row], Math.fround(Math.log1p(x))))).toEqual([]);
  scope[Symbol.dispose]();
}

test("any double has the platform's logarithm, rounded to float32", () => {
  expectPlatformsLogs([0, -0, -1, -2, Number.NaN, Infinity, -Infinity, 5e-324, Number.MAX_VALUE, -1 + 2 ** -53, 1]);
  fc.assert(fc.property(fc.array(fc.double(), { maxLength: 201, size: "max" }), expectPlatformsLogs), { seed: 3 });
});

test("so has one whose logarithm lies next to a tie between two float32", () => {
  const [low, high] = [new Float32Array(1), new Float32Array(1)];
  const ties = Array.from({ length: 200_000 }, (_, at) => {
    low[0] = (at % 2 ? 40 : -9) * (at / 200_000) ** 4 || 1;
    new Int32Array(high.buffer)[0] = new Int32Array(low.buffer)[0] + 1;
    return Math.expm1(((low[0] + high[0]) / 2) * (1 + ((at % 7) - 3) * 10 ** -(11 + (at % 5))));
  });
  expectPlatformsLogs(ties);
});
