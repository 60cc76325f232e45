import {
  bytesOf,
  Dictionary,
  dictionaryVector,
  INT32,
  listVector,
  MiB,
  scalarsOf,
  valuesOf,
  vectorOf,
} from "@millrace/core";
import { concat, createArena, slice, take } from "@millrace/kernels";
import { expect, test } from "vitest";
import { ReadAhead } from "../../packages/engine/dist/exec/pipeline/read-ahead.js";

const numbers = (length, from) => Array.from({ length }, (_, at) => (at % 5 === 3 ? null : from + at));
const indices = (scope, length) => scope.allocate(Int32Array, length).fill(2, 0, length).fill(0, 1, 4);
const listsOf = (scope, elements) => {
  const offsets = scope.allocate(Int32Array, 5);
  offsets.set([0, 3, 3, 4, 10]);
  return listVector({ kind: "list", element: INT32 }, offsets, elements, null);
};

/** As a reader does, it overwrites each batch with the next, and each dictionary after two batches. */
async function* scanned(arena, kinds, seen) {
  const [scope, entryScope] = [arena.open("a batch"), arena.open("a dictionary")];
  let dictionary;
  try {
    for (const [at, kind] of kinds.entries()) {
      scope.reset();
      if (at % 2 === 0) {
        entryScope.reset();
        dictionary = new Dictionary(vectorOf(entryScope, INT32, numbers(4, 100 * at)), entryScope);
      }
      const leaf = kind.includes("dictionary")
        ? dictionaryVector(indices(scope, 10), dictionary)
        : vectorOf(scope, INT32, numbers(kind === "huge" ? 20_000 : 10, 100 * at));
      const column = kind.includes("list") ? listsOf(scope, leaf) : leaf;
      seen.push(valuesOf(column));
      yield { rows: column.length, ordinal: at, columns: [column] };
      if (leaf.values) bytesOf(leaf.values).fill(255);
    }
  } finally {
    for (const each of [scope, entryScope]) each[Symbol.dispose]();
  }
}

/** Its answer is a copy of the values, made as late as a device may read them. */
function echo() {
  const call = { column: 0, takesEntries: true, open: 0, mostOpen: 0 };
  call.start = async (scope, values) => {
    call.mostOpen = Math.max(call.mostOpen, ++call.open);
    return { get: async () => concat(scope, [values]), [Symbol.dispose]: () => call.open-- };
  };
  return call;
}

const KINDS = [
  "flat",
  "list",
  "dictionary",
  "list of dictionary",
  "dictionary",
  "huge",
  "flat",
  "flat",
  "list",
  "flat",
];

test("batches come in order with their answers, for any of their rows, but for one that is too large to copy", async () => {
  const [arena, call, seen] = [createArena(4 * MiB), echo(), []];
  const ahead = new ReadAhead(arena, [call]);
  const scope = arena.open("the test");
  let count = 0;
  for await (const { columns, rows, ordinal } of ahead.over(scanned(arena, KINDS, seen))) {
    expect([ordinal, valuesOf(columns[0])]).toEqual([count++, seen[ordinal]]);
    for (const [start, end] of [
      [0, rows],
      [0, 2],
      [2, rows],
    ]) {
      const input = slice(scope, columns[0], start, end);
      const leaf = scalarsOf(input);
      ahead.start = start;
      const answer = ahead.answer(scope, call, input);
      if (KINDS[ordinal] === "huge") expect(answer).toBeUndefined();
      else expect(valuesOf(leaf.indices ? take(scope, answer, leaf.indices) : answer)).toEqual(valuesOf(leaf));
    }
  }
  expect([count, call.mostOpen, call.open]).toEqual([KINDS.length, 3, 0]);
});

test("a reader that stops early leaves no answer on its way, and no memory held", async () => {
  const [arena, call] = [createArena(4 * MiB), echo()];
  const { freeBytes } = arena;
  for await (const { ordinal } of new ReadAhead(arena, [call]).over(scanned(arena, KINDS, [])))
    if (ordinal === 1) break;
  expect([call.open, arena.freeBytes]).toEqual([0, freeBytes]);
});
