import { fixedVector, INT32, MiB, valuesOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { expect, test } from "vitest";
import { sortedPieces } from "../dist/exchange/sparse-index.js";

const ROWS = 200_000;
const LAYOUT = { types: [INT32], keys: [{ column: 0 }] };

function runsOf(scope) {
  const keys = Int32Array.from({ length: ROWS }, (_, row) => (row * 7919) % ROWS);
  const runs = [];
  for (const { batches } of sortedPieces(scope, LAYOUT, [fixedVector(INT32, scope.copy(Int32Array, keys))])) {
    runs.push([]);
    for (const { columns } of batches) runs.push(runs.pop().concat(valuesOf(columns[0])));
  }
  return runs;
}

const ascending = (keys) => keys.toSorted((a, b) => a - b);

test("rows that there is room to sort make one run", () => {
  expect(runsOf(createArena(16 * MiB).open("test"))).toEqual([[...Array(ROWS).keys()]]);
});

test("where the free memory is enough but scattered, they make several", () => {
  const scope = createArena(16 * MiB).open("test");
  const blocks = Array.from({ length: 14 }, () => scope.allocate(Uint8Array, MiB));
  for (const block of blocks.filter((_, at) => at % 2 === 0)) scope.free(block);
  const runs = runsOf(scope);
  expect(runs.length).toBeGreaterThan(1);
  expect(runs).toEqual(runs.map(ascending));
  expect(ascending(runs.flat())).toEqual([...Array(ROWS).keys()]);
});
