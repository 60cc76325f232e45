import { INT32, MiB, STRING, valuesOf, vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { expect, test } from "vitest";
import { RowBuffer } from "../dist/exchange/row-buffer.js";

const TYPES = [INT32, STRING, { kind: "list", element: INT32 }, INT32];
const KEYS = [{ column: 0, descending: true }];
const ROWS = Array.from({ length: 20_000 }, (_, row) => [
  (row * 7919) % 500,
  row % 7 ? `text ${row}` : null,
  row % 5 ? [row, null].slice(row % 3) : null,
  row < 9000 || row % 2 ? row : null,
]);
const SORTED = ROWS.toSorted((a, b) => b[0] - a[0]);

function filled(arena) {
  const buffer = new RowBuffer(arena, "test");
  const scope = arena.open("test");
  for (let start = 0; start < ROWS.length; start += 3000, scope.reset()) {
    const rows = ROWS.slice(start, start + 3000);
    buffer.append(
      TYPES.map((type, at) =>
        vectorOf(
          scope,
          type,
          rows.map((row) => row[at]),
        ),
      ),
    );
  }
  return buffer;
}

const rowsOf = (batches) =>
  Array.from(batches, ({ columns }) => columns.map(valuesOf)).flatMap((columns) =>
    columns[0].map((_, row) => columns.map((values) => values[row])),
  );

test("wide rows are sorted stably a column at a time", () => {
  const arena = createArena(16 * MiB);
  const buffer = filled(arena);
  expect(rowsOf(buffer.drainByColumns(arena.open("test"), KEYS))).toEqual(SORTED);
  expect(buffer.bytes).toBe(0);
});

test("they are sorted in `peakBytes` where there is no room for that", () => {
  const arena = createArena(16 * MiB);
  const buffer = filled(arena);
  const other = arena.open("another owner");
  other.allocate(Uint8Array, arena.freeBytes - (buffer.peakBytes - buffer.bytes) - MiB / 4);
  expect(buffer.drainByColumns(arena.open("test"), KEYS)).toBeUndefined();
  expect(rowsOf(buffer.drainSorted(KEYS))).toEqual(SORTED);
});
