import { decimalText, integerRange, valuesOf, vectorOf } from "@millrace/core";
import { castExactly, castOrMissing, clipDecimals, createArena, decimalUnits, slice } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(16 << 20).open("the test");

/** Checks a property on a vector that starts within its arrays, in a scope that is full of old bytes. */
function check(arbitrary, predicate) {
  const property = fc.property(arbitrary, ({ type, values, ...rest }) => {
    scope.allocate(Uint8Array, 1 << 18).fill(0xa5);
    scope.reset();
    predicate(slice(scope, vectorOf(scope, type, [null, ...values]), 1, values.length + 1), values, rest);
    scope.reset();
  });
  fc.assert(property, { seed: 11, numRuns: 400 });
}

const decimal = (precision, scale) => ({ kind: "decimal", precision, scale });
const decimals = fc
  .oneof(fc.integer({ min: 1, max: 76 }), fc.constantFrom(9, 18, 19, 38))
  .chain((precision) => fc.nat(precision).map((scale) => decimal(precision, scale)));
const integers = fc.constantFrom("int8", "uint16", "int32", "uint32", "int64", "uint64").map((kind) => ({ kind }));
const exactTypes = fc.oneof(decimals, integers);

const rangeOf = (type) =>
  type.kind === "decimal"
    ? [1n - 10n ** BigInt(type.precision), 10n ** BigInt(type.precision) - 1n]
    : integerRange(type.kind);

/** Whole numbers of every size, with many near the powers of two and ten at which something changes. */
function unitsOf(type) {
  const [min, max] = rangeOf(type);
  const power = fc.tuple(fc.constantFrom(2n, 10n), fc.bigInt(0n, 130n)).map(([base, exponent]) => base ** exponent);
  const near = fc
    .tuple(power, fc.oneof(fc.bigInt(-1n, 1n), fc.bigInt(-999n, 999n)), fc.bigInt(-1n, 1n))
    .map(([size, times, nudge]) => size * times + nudge);
  const sized = fc.tuple(fc.bigInt(min, max), power).map(([value, divisor]) => value / divisor);
  return fc
    .oneof(near, sized, fc.constantFrom(min, max))
    .map((value) => (value < min || value > max ? value % max : value))
    .map((value) => (value < min ? -value : value));
}

const columnOf = (types) =>
  types.chain((type) =>
    fc.record({
      type: fc.constant(type),
      values: fc.array(fc.option(unitsOf(type)), { minLength: 1, size: "medium" }),
    }),
  );
const withMore = (column, more) => fc.tuple(column, fc.record(more)).map(([a, b]) => ({ ...a, ...b }));
const wholeValues = (vector) => valuesOf(vector).map((value) => (value === null ? null : BigInt(value)));

function exactQuotient(above, below, type) {
  const [min, max] = rangeOf(type);
  return above % below === 0n && above / below >= min && above / below <= max ? above / below : null;
}

const unitsPerOne = ({ scale = 0 }) => 10n ** BigInt(scale);

test("a decimal becomes the float that its digits are read as", () => {
  check(columnOf(decimals), (vector, values) => {
    expect(valuesOf(castOrMissing(scope, vector, { kind: "float64" }))).toEqual(
      values.map((units) => (units === null ? null : Number(decimalText(units, vector.type.scale)))),
    );
  });
});

test("decimals on and beside the midpoint of two floats are rounded to the right one", () => {
  const midpoint = 2n ** 53n + 1n;
  for (const scale of [0, 1, 9, 18, 22]) {
    const units = [midpoint, midpoint + 2n, -midpoint].flatMap((whole) =>
      [-1n, 0n, 1n].map((nudge) => whole * 10n ** BigInt(scale) + nudge),
    );
    const floats = castOrMissing(scope, vectorOf(scope, decimal(38, scale), units), { kind: "float64" });
    expect(valuesOf(floats)).toEqual(units.map((each) => Number(decimalText(each, scale))));
  }
});

test("integers and decimals convert exactly, or become missing", () => {
  check(withMore(columnOf(exactTypes), { to: exactTypes }), (vector, values, { to }) => {
    expect(wholeValues(castOrMissing(scope, vector, to))).toEqual(
      values.map((units) =>
        units === null ? null : exactQuotient(units * unitsPerOne(to), unitsPerOne(vector.type), to),
      ),
    );
  });
});

test("a float converts to the integer that it is, or the decimal that it is written as", () => {
  const written = fc
    .tuple(fc.oneof(fc.bigInt(-9999n, 9999n), fc.bigInt(-(10n ** 17n), 10n ** 17n)), fc.integer({ min: -24, max: 6 }))
    .map(([digits, exponent]) => Number(`${digits}e${exponent}`));
  const edges = fc.constantFrom(-0, 2 ** 53, 2 ** 63, -(2 ** 63), 2 ** 64, 1e23, Number.POSITIVE_INFINITY);
  const values = fc.array(fc.option(fc.oneof(written, edges)), { minLength: 1, size: "medium" });
  check(fc.record({ type: fc.constant({ kind: "float64" }), values, to: exactTypes }), (vector, floats, { to }) => {
    const expected = floats.map((float) => {
      if (!Number.isFinite(float)) return null;
      if (to.kind !== "decimal") return Number.isInteger(float) ? exactQuotient(BigInt(float), 1n, to) : null;
      const [digits, exponent = 0] = String(float).split("e");
      const places = (digits.split(".")[1] ?? "").length - Number(exponent);
      return exactQuotient(BigInt(digits.replace(".", "")) * 10n ** BigInt(to.scale + 50 - places), 10n ** 50n, to);
    });
    expect(wholeValues(castOrMissing(scope, vector, to))).toEqual(expected);
  });
});

test("times change their unit exactly, or become missing", () => {
  const PER_SECOND = { ms: 10n ** 3n, us: 10n ** 6n, ns: 10n ** 9n };
  const times = fc.constantFrom(...Object.keys(PER_SECOND)).map((unit) => ({ kind: "timestamp", unit, utc: false }));
  const int64 = { kind: "int64" };
  check(withMore(columnOf(fc.constant(int64)), { type: times, to: times }), (vector, values, { to }) => {
    expect(valuesOf(castOrMissing(scope, vector, to))).toEqual(
      values.map((ticks) =>
        ticks === null ? null : exactQuotient(ticks * PER_SECOND[to.unit], PER_SECOND[vector.type.unit], int64),
      ),
    );
  });
});

test("only the floats that float32 holds are cast to it exactly", () => {
  const floats = vectorOf(scope, { kind: "float64" }, [0.5, 0.1, null, 1e300, Number.NEGATIVE_INFINITY]);
  expect(valuesOf(castExactly(scope, floats, { kind: "float32" }))).toEqual([0.5, null, null, null, -1 / 0]);
});

const ascending = (a, b) => Number(a - b);

test("decimals are clipped by value, whatever their sign and width", () => {
  const bounded = decimals.chain((type) =>
    withMore(columnOf(fc.constant(type)), { ends: fc.tuple(unitsOf(type), unitsOf(type)), absent: fc.nat(2) }),
  );
  check(bounded, (vector, values, { ends, absent }) => {
    const [low, high] = ends.toSorted(ascending).map((end, at) => (at === absent ? undefined : end));
    function clipped(value) {
      if (value !== null && value < low) return low;
      return value !== null && value > high ? high : value;
    }
    expect(valuesOf(clipDecimals(scope, vector, low, high))).toEqual(values.map(clipped));
    expect(valuesOf(vector)).toEqual(values);
  });
});

test("a decimal's units may be the least int64, but no less", () => {
  const unitsIn = (values) => decimalUnits(scope, vectorOf(scope, decimal(38, 0), values));
  expect(valuesOf(unitsIn([-(2n ** 63n), null, 7n]))).toEqual([-(2n ** 63n), null, 7n]);
  expect(unitsIn([-(2n ** 63n), null, -(2n ** 63n) - 1n])).toBe(2);
});
