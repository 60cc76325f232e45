import { valuesOf, vectorOf } from "@millrace/core";
import {
  concat,
  createArena,
  exactSums,
  hashValues,
  KeyTable,
  kernelsOf,
  slice,
  sortOrder,
  take,
} from "@millrace/kernels";
import fc from "fast-check";
import { describe, expect, test } from "vitest";

const arena = createArena(64 << 20);

/** Checks a property with a scope that is full of old bytes, as a real one is. */
function check(arbitraries, predicate, numRuns = 60) {
  const property = fc.property(...arbitraries, (...values) => {
    const scope = arena.open("test");
    scope.allocate(Uint8Array, 1 << 19).fill(0xa5);
    scope.reset();
    predicate(scope, ...values);
    scope[Symbol.dispose]();
  });
  fc.assert(property, { seed: 7, numRuns });
}

const PREFIX = "a-shared-prefix-that-is-long/";
const VALUES = {
  int32: fc.oneof(fc.integer(), fc.nat(9)),
  uint32: fc.nat(2 ** 31 - 1).map((value) => value * 2),
  int64: fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 9n)),
  uint64: fc.bigInt(0n, 2n ** 64n - 1n),
  float32: fc.float({ noNaN: true }).map((value) => value + 0),
  float64: fc.double({ noNaN: true }).map((value) => value + 0),
  string: fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string({ unit: fc.constantFrom("\0", "a") }),
    fc.string({ maxLength: 2 }).map((end) => PREFIX + end),
  ),
};
const columnOf = (kind) => fc.array(fc.option(VALUES[kind]), { maxLength: 700, size: "max" });
const compare = (a, b) =>
  typeof a === "string" ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : Number(a > b) - Number(a < b);

describe.each(Object.keys(VALUES))("%s", (kind) => {
  const type = { kind };

  test("sorts stably, with missing values last", () => {
    check([columnOf(kind), fc.boolean()], (scope, values, descending) => {
      const expected = [...values.keys()].sort((i, j) =>
        values[i] === null || values[j] === null
          ? (values[i] === null) - (values[j] === null)
          : compare(values[i], values[j]) * (descending ? -1 : 1),
      );
      expect([...sortOrder(scope, [{ values: vectorOf(scope, type, values), descending }])]).toEqual(expected);
    });
  });

  test("numbers keys as a Map would", () => {
    check(
      [fc.array(columnOf(kind), { maxLength: 4 }), columnOf(kind)],
      (scope, batches, wanted) => {
        const table = new KeyTable(arena, "test", type);
        const numbers = new Map();
        for (const batch of batches) {
          for (const value of batch) if (value !== null && !numbers.has(value)) numbers.set(value, numbers.size);
          expect([...table.intern(scope, vectorOf(scope, type, batch))]).toEqual(
            batch.map((value) => numbers.get(value) ?? -1),
          );
        }
        expect([...table.find(scope, vectorOf(scope, type, wanted))]).toEqual(
          wanted.map((value) => numbers.get(value) ?? -1),
        );
        expect(valuesOf(table.keys())).toEqual([...numbers.keys()]);
        table[Symbol.dispose]();
      },
      25,
    );
  });

  test("lists survive slicing, joining and taking", () => {
    const lists = fc.array(fc.option(fc.array(fc.option(VALUES[kind]))), { minLength: 1 });
    check([lists, fc.nat()], (scope, values, cut) => {
      const whole = vectorOf(scope, { kind: "list", element: type }, values);
      const at = cut % values.length;
      const joined = concat(scope, [slice(scope, whole, 0, at), slice(scope, whole, at, values.length)]);
      expect(valuesOf(take(scope, joined, Int32Array.from(values.keys()).reverse()))).toEqual(values.toReversed());
    });
  });
});

test("the hash has its published values, at every integer width", () => {
  const scope = arena.open("test");
  const hashes = (kind, values) => [...hashValues(scope, vectorOf(scope, { kind }, values))];
  for (const kind of ["int8", "int32", "uint32", "int64"])
    expect(hashes(kind, [10, 120, 30])).toEqual([2364450549, 422619251, 3353446420]);
  expect(hashes("string", ["hello world", "", null])).toEqual([4241098952, 0x9e3779b9, 0x9e3779b8]);
  expect(hashes("int8", [-1])).toEqual(hashes("int64", [-1n]));
  expect(hashes("float32", [-0, 0.5])).toEqual(hashes("float64", [0, 0.5]));
});

test("sums and squares are exact", () => {
  const terms = fc.array(fc.tuple(VALUES.int64, fc.integer({ min: 1, max: 2 ** 24 })), { maxLength: 100 });
  check([terms], (scope, pairs) => {
    const sums = exactSums(
      scope,
      vectorOf(
        scope,
        { kind: "int64" },
        pairs.map(([value]) => value),
      ),
      Uint32Array.from(pairs, ([, weight]) => weight),
    );
    expect(sums.sum).toBe(pairs.reduce((sum, [value, weight]) => sum + value * BigInt(weight), 0n));
    expect(sums.squares).toBe(pairs.reduce((sum, [value, weight]) => sum + value * value * BigInt(weight), 0n));
  });
  const scope = arena.open("test");
  const { sum, exponent } = exactSums(scope, vectorOf(scope, { kind: "float64" }, [1e300, 0.375, -1e300]), null);
  expect(Number(sum) * 2 ** exponent).toBe(0.375);
});

test("runs of every bit width decode to what was encoded, in any batches", () => {
  const runs = fc.array(fc.tuple(fc.nat(2 ** 31 - 2), fc.constantFrom(1, 1, 1, 1, 9, 100)), {
    minLength: 1,
    maxLength: 200,
    size: "max",
  });
  check(
    [runs, fc.integer({ min: 1, max: 31 }), fc.nat()],
    (scope, pairs, width, cut) => {
      const values = scope.copy(
        Int32Array,
        Int32Array.from(pairs.flatMap(([value, times]) => Array(times).fill(value % 2 ** width))),
      );
      const [bytes, decoded, state] = [
        scope.allocate(Uint8Array, 5 * values.length + 64),
        scope.allocate(Int32Array, values.length),
        scope.zeros(Uint32Array, 7),
      ];
      const kernels = kernelsOf(scope);
      state.set([
        bytes.byteOffset,
        bytes.byteOffset + kernels.encodeHybrid(values.byteOffset, values.length, width, bytes.byteOffset),
        width,
      ]);
      const first = cut % values.length;
      expect(kernels.decodeHybrid(state.byteOffset, first, 2 ** width, decoded.byteOffset)).toBe(0);
      expect(
        kernels.decodeHybrid(state.byteOffset, values.length - first, 2 ** width, decoded.byteOffset + 4 * first),
      ).toBe(0);
      expect(decoded.every((value, at) => value === values[at])).toBe(true);
    },
    400,
  );
});
