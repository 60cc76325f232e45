import { FLOAT32, FLOAT64, INT32, INT64, MiB, valuesOf, vectorOf } from "@millrace/core";
import { createArena, packRecords, slice, unpackRecords } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(64 * MiB).open("test");

test("any rows of any columns come back from their records, with a mask only where one is missing", () => {
  const column = fc.record({
    type: fc.constantFrom(INT32, INT64, FLOAT32, FLOAT64),
    missingEvery: fc.constantFrom(0, 1, 3, 97),
  });
  const check = (columns, rows, skipped) => {
    scope.reset();
    const vectors = columns.map(({ type, missingEvery }, at) => {
      const valueAt = (row) => (type === INT64 ? BigInt(row - at) << 40n : row - at);
      const values = Array.from({ length: skipped + rows }, (_, row) =>
        (row + at) % missingEvery === 0 ? null : valueAt(row),
      );
      return vectorOf(scope, type, values);
    });
    const later = (vector) => slice(scope, vector, skipped, skipped + rows);
    const types = columns.map(({ type }) => type);
    const read = unpackRecords(scope, later(packRecords(scope, vectors)), types);
    const expected = vectors.map((vector) => valuesOf(later(vector)));
    expect(read.map(valuesOf)).toEqual(expected);
    expect(read.map(({ valid }) => valid !== null)).toEqual(expected.map((values) => values.includes(null)));
  };
  const columns = fc.array(column, { minLength: 1, maxLength: 150, size: "max" });
  fc.assert(fc.property(columns, fc.nat(300), fc.nat(20), check), { seed: 1, numRuns: 40 });
});
