import { FLOAT64, INT64, vectorOf } from "@millrace/core";
import { createArena, versionSearches } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(2 ** 20).open("the test");
const [LEAST, MOST] = [-(2n ** 63n), 2n ** 63n - 1n];

/** The first and the last of the table's times that a search admits, or null if it admits none. */
function admitted(type, time, rule) {
  scope.reset();
  const { bytes, offsets } = versionSearches(scope, Int32Array.of(0), vectorOf(scope, type, [time]), rule);
  const view = new DataView(bytes.buffer, bytes.byteOffset + offsets[0]);
  const [first, last] = [view.getBigUint64(12, true) + LEAST, view.getBigUint64(4) + LEAST];
  return first <= last ? [first, last] : null;
}

const floorDivide = (a, b) => a / b - BigInt(a % b < 0n);
const near = (centre) => fc.bigInt({ min: -3n, max: 3n }).map((step) => centre + step);

test("integer times are scaled, and their tolerance taken off, without overflow", () => {
  const cases = fc.constantFrom(1n, 1000n, 86_400n * 10n ** 9n, 10n ** 18n).chain((ratio) =>
    fc.record({
      ratio: fc.constant(ratio),
      isCoarser: fc.boolean(),
      time: fc
        .oneof(fc.bigInt({ min: LEAST, max: MOST }), ...[0n, LEAST / ratio, MOST / ratio, LEAST, MOST].map(near))
        .filter((time) => time >= LEAST && time <= MOST),
      coarse: fc.oneof(fc.bigInt({ min: 0n, max: 3n }), fc.bigInt({ min: 0n, max: MOST - LEAST })),
      fine: fc.bigInt({ min: 0n, max: ratio - 1n }),
    }),
  );
  const property = fc.property(cases, ({ ratio, isCoarser, time, coarse, fine }) => {
    const [factor, divisor] = isCoarser ? [ratio, 1n] : [1n, ratio];
    const from = -floorDivide(coarse * ratio + fine - time * factor, divisor);
    const until = floorDivide(time * factor, divisor);
    const [first, last] = [from < LEAST ? LEAST : from, until > MOST ? MOST : until];
    expect(admitted(INT64, time, { factor, divisor, coarse, fine })).toEqual(first <= last ? [first, last] : null);
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test("a float admits exactly the decimals that round to it", () => {
  const digits = fc.integer({ min: 1, max: 18 }).chain((count) => {
    const most = 9n * 10n ** BigInt(count);
    return fc.bigInt({ min: -most, max: most });
  });
  const property = fc.property(digits, fc.integer({ min: 5, max: 18 }), (ticks, scale) => {
    const floatOf = (units) => Number(`${units}e-${scale}`);
    const time = floatOf(ticks);
    const [first, last] = admitted(FLOAT64, time, { ticksPerUnit: Number(`1e${scale}`), tolerance: 0 });
    expect([first - 1n, first, last, last + 1n].map((units) => floatOf(units) === time)).toEqual([
      false,
      true,
      true,
      false,
    ]);
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});
