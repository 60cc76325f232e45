import { MiB, vectorOf } from "@millrace/core";
import { createArena, createSharedTables, isFilled, SharedTablesView, slice } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(16 * MiB).open("test");
const KEYS = {
  int32: fc.oneof(fc.integer(), fc.nat(9)),
  int64: fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 9n)),
  string: fc.oneof(
    fc.string({ unit: fc.constantFrom("\0", "a") }),
    fc.string({ maxLength: 2 }).map((end) => `a-shared-prefix-that-is-long/${end}`),
  ),
};

/** Two views enter the rows by turns, last first, and one piece twice as a task that is tried again does. */
function entered(type, values, step) {
  scope.reset();
  const keys = vectorOf(scope, type, values);
  const shape = { type, rows: values.length, keyBytes: keys.offsets?.at(-1) ?? 0 };
  const tables = createSharedTables(new Map(["other", "own"].map((name) => [name, shape])), 2);
  const views = [0, 1].map((thread) => new SharedTablesView(tables, thread));
  const starts = Array.from({ length: Math.ceil(values.length / step) }, (_, at) => at * step).reverse();
  for (const [turn, start] of [...starts, 0].entries())
    views[turn % 2].enter("own", slice(scope, keys, start, Math.min(values.length, start + step)), start);
  return { tables, views };
}

test.each(Object.keys(KEYS))("a shared table of %s is filled only by distinct keys, and finds their rows", (kind) => {
  const type = { kind };
  const column = (key) => fc.array(key, { minLength: 1, maxLength: 700, size: "max" });
  const arbitraries = [column(KEYS[kind]), column(fc.option(KEYS[kind])), fc.integer({ min: 1, max: 600 })];
  const property = fc.property(...arbitraries, (given, others, step) => {
    const distinct = [...new Set(given)];
    expect(isFilled(entered(type, given, step).tables, "own")).toBe(distinct.length === given.length);
    const { tables, views } = entered(type, distinct, step);
    expect([isFilled(tables, "own"), isFilled(tables, "other")]).toEqual([true, false]);
    const wanted = [...others, ...distinct];
    for (const view of views)
      expect([...view.index("own").find(scope, vectorOf(scope, type, wanted))]).toEqual(
        wanted.map((key) => distinct.indexOf(key)),
      );
  });
  fc.assert(property, { seed: 11, numRuns: 40 });
});
