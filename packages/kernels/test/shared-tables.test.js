import { MiB, valuesOf, vectorOf } from "@millrace/core";
import { createArena, createSharedTables, isFilled, SharedTablesView, slice } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(16 * MiB).open("test");
const KEYS = {
  int32: fc.oneof(fc.integer(), fc.nat(9)),
  int64: fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 9n)),
  float64: fc.integer({ min: -40, max: 859 }),
  string: fc.oneof(
    fc.string({ unit: fc.constantFrom("\0", "a") }),
    fc.string({ maxLength: 2 }).map((end) => `a-shared-prefix-that-is-long/${end}`),
  ),
};
const RANGE = { first: -40, slots: 900 };
const VALUE_TYPES = Array.from({ length: 9 }, (_, at) => ({ kind: at % 2 ? "int32" : "float64" }));
const cellOf = (row, column) => (row < 0 || (column > 2 && row % column === 0) ? null : row * column);

/** Two views enter the rows by turns, last first, and one piece twice as a task that is tried again does. */
function entered(type, values, step, range) {
  scope.reset();
  const keys = vectorOf(scope, type, values);
  const shape = { type, rows: values.length, keyBytes: keys.offsets?.at(-1) ?? 0, range, valueTypes: VALUE_TYPES };
  const columns = VALUE_TYPES.map((each, at) =>
    vectorOf(
      scope,
      each,
      values.map((_, row) => cellOf(row, at)),
    ),
  );
  const tables = createSharedTables(new Map(["other", "own"].map((name) => [name, shape])), 2);
  const views = [0, 1].map((thread) => new SharedTablesView(tables, thread));
  const starts = Array.from({ length: Math.ceil(values.length / step) }, (_, at) => at * step).reverse();
  for (const [turn, start] of [...starts, 0].entries()) {
    const part = (vector) => slice(scope, vector, start, Math.min(values.length, start + step));
    views[turn % 2].enter(scope, "own", start, part(keys), columns.map(part));
  }
  return { tables, views };
}

test.each(Object.keys(KEYS))("a shared table of %s is filled only by distinct keys, and finds their rows", (kind) => {
  const [type, range] = [{ kind }, kind === "float64" ? RANGE : undefined];
  const column = (key) => fc.array(key, { minLength: 1, maxLength: 700, size: "max" });
  const arbitraries = [column(KEYS[kind]), column(fc.option(KEYS[kind])), fc.integer({ min: 1, max: 600 })];
  const property = fc.property(...arbitraries, (given, others, step) => {
    const distinct = [...new Set(given)];
    expect(isFilled(entered(type, given, step, range).tables, "own")).toBe(distinct.length === given.length);
    const { tables, views } = entered(type, distinct, step, range);
    expect([isFilled(tables, "own"), isFilled(tables, "other")]).toEqual([true, false]);
    const wanted = [...others, ...distinct];
    const expected = wanted.map((key) => distinct.indexOf(key));
    for (const table of views.map((view) => view.table("own"))) {
      const rows = table.find(scope, vectorOf(scope, type, wanted));
      expect([...rows]).toEqual(expected);
      expect(table.take(scope, rows).map(valuesOf)).toEqual(
        VALUE_TYPES.map((_, at) => expected.map((row) => cellOf(row, at))),
      );
    }
  });
  fc.assert(property, { seed: 11, numRuns: 40 });
});
