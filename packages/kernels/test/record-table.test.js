import { MiB, valuesOf, vectorOf } from "@millrace/core";
import { createArena, RecordTable } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(32 * MiB).open("the test");
const VALUES = {
  int32: fc.integer(),
  float32: fc.float({ noNaN: true }),
  int64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
};
const ROWS = 12;

const column = fc.tuple(fc.constantFrom(...Object.keys(VALUES)), fc.boolean()).chain(([kind, hasGaps]) =>
  fc.record({
    type: fc.constant({ kind }),
    values: fc.array(hasGaps ? fc.option(VALUES[kind]) : VALUES[kind], { minLength: ROWS, maxLength: ROWS }),
  }),
);

test("any rows come back as they were added, and -1 as missing values", () => {
  const columns = fc.array(column, { minLength: 1, maxLength: 40, size: "max" });
  const chosen = fc
    .constantFrom(-1, 0)
    .chain((min) => fc.array(fc.integer({ min, max: ROWS - 1 }), { maxLength: 600, size: "max" }));
  const property = fc.property(columns, fc.nat(ROWS), chosen, (all, cut, rows) => {
    scope.reset();
    const table = new RecordTable(
      scope,
      all.map(({ type }) => type),
      ROWS,
    );
    const append = (start, end) =>
      table.append(
        scope,
        all.map(({ type, values }) => vectorOf(scope, type, values.slice(start, end))),
      );
    expect([append(0, cut), append(cut, ROWS), append(0, 1)]).toEqual([true, true, false]);
    expect(table.take(scope, scope.copy(Int32Array, Int32Array.from(rows))).map(valuesOf)).toEqual(
      all.map(({ values }) => rows.map((row) => values[row] ?? null)),
    );
  });
  fc.assert(property, { seed: 3, numRuns: 150 });
});
