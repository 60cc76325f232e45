import { valuesOf, vectorOf } from "@millrace/core";
import { createArena, sortOrder } from "@millrace/kernels";
import { decodeTuples, encodeTuples } from "@millrace/ops";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(2 ** 24).open("test");
const small = fc.constantFrom(-257, -256, -1, 0, 1, 255, 256);
const PARTS = [
  [{ kind: "int32" }, fc.oneof(small, fc.integer())],
  [{ kind: "uint32" }, fc.integer({ min: 0, max: 2 ** 32 - 1 })],
  [{ kind: "int64" }, fc.oneof(small.map(BigInt), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n))],
  [{ kind: "uint64" }, fc.bigInt(0n, 2n ** 64n - 1n)],
  [{ kind: "float64" }, fc.double({ noNaN: true }).map((value) => value + 0)],
  [{ kind: "bool" }, fc.boolean()],
  [{ kind: "string" }, fc.string({ unit: fc.constantFrom("\0", "\x01", "\x02", "a", "é"), maxLength: 3 })],
  [{ kind: "string" }, fc.array(fc.constantFrom("\0", "\x01", "b", "fifteen letters")).map((parts) => parts.join(""))],
  [{ kind: "decimal", precision: 9, scale: 2 }, small.map(BigInt)],
];

const compare = (a, b) => (a === null || b === null ? (a === null) - (b === null) : a < b ? -1 : +(a > b));

test("keys sort as their tuples do, and decode to them", () => {
  const tables = fc.array(fc.constantFrom(...PARTS), { minLength: 1, maxLength: 3 }).chain((parts) => {
    const row = fc.tuple(...parts.map(([, value]) => fc.option(value)));
    return fc.tuple(fc.constant(parts.map(([type]) => type)), fc.array(row, { maxLength: 30 }));
  });
  const check = ([types, rows]) => {
    scope.reset();
    const columns = types.map((_, at) => rows.map((row) => row[at]));
    const keys = encodeTuples(
      scope,
      types.map((type, at) => vectorOf(scope, type, columns[at])),
    );
    expect(decodeTuples(scope, keys, types).map(valuesOf)).toEqual(columns);
    expect([...sortOrder(scope, [{ values: keys }])].map((row) => rows[row])).toEqual(
      rows.toSorted((a, b) => a.reduce((order, part, at) => order || compare(part, b[at]), 0)),
    );
  };
  fc.assert(fc.property(tables, check), { seed: 1, numRuns: 300 });
});

test.each([
  [{ kind: "int32" }, [0, -1, 256, -257, null], ["10", "0f", "120100", "0dfeff", "ff"]],
  [{ kind: "uint64" }, [2n ** 64n - 1n], ["18ffffffffffffffff"]],
  [{ kind: "float32" }, [1, -2], ["20bff0000000000000", "203fffffffffffffff"]],
  [{ kind: "string" }, ["", "a\0\x01"], ["3000", "30610101010200"]],
])("keys of %o have the bytes of the saved format", (type, values, expected) => {
  const keys = valuesOf(encodeTuples(scope, [vectorOf(scope, type, values)]));
  expect(keys.map((key) => Buffer.from(key).toString("hex"))).toEqual(expected);
});

test("width and the sign of zero make no difference", () => {
  const keysOf = (kind, values) => valuesOf(encodeTuples(scope, [vectorOf(scope, { kind }, values)]));
  expect(keysOf("int8", [-5, 5])).toEqual(keysOf("int64", [-5n, 5n]));
  expect(keysOf("uint32", [2 ** 31])).toEqual(keysOf("int64", [2n ** 31n]));
  expect(keysOf("float32", [-0, 1.5])).toEqual(keysOf("float64", [0, 1.5]));
});

test.each([
  ["never", [true, true, true]],
  ["all", [true, true, false]],
  ["any", [true, false, false]],
])("missingIf: %s", (missingIf, present) => {
  const parts = [
    [1, 1, null],
    [1, null, null],
  ].map((values) => vectorOf(scope, { kind: "int32" }, values));
  expect(valuesOf(encodeTuples(scope, parts, { missingIf })).map(Boolean)).toEqual(present);
});
