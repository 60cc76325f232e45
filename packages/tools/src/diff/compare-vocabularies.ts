// Compares two vocabularies of any size. The earlier is held a part at a time, and the later is streamed past each part.
import { type Arena, type FlatVector, isNumber, sameType } from "@millrace/core";
import { type LoadedWorkflow, readTable, Scanner } from "@millrace/engine";
import { canonicalKeys, castExactly, flatten, KeyTable, slice } from "@millrace/kernels";
import { entryOf, type IdOrigin, type PlainValue, type SavedTable, tableName } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";

const MOST_EXAMPLES = 5;
/** The rest of the arena is for reading. */
const HELD_SHARE = 0.5;

/** A value with its id in each workflow that has it. */
export interface IdExample {
  readonly value: PlainValue;
  readonly before?: number;
  readonly after?: number;
}

export interface IdChange {
  count: number;
  /** The first few. */
  readonly examples: IdExample[];
}

export interface IdChanges {
  kept: number;
  readonly moved: IdChange;
  readonly added: IdChange;
  readonly removed: IdChange;
}

export const noIdChanges = (): IdChanges => ({
  kept: 0,
  moved: { count: 0, examples: [] },
  added: { count: 0, examples: [] },
  removed: { count: 0, examples: [] },
});

export function note(change: IdChange, example: () => IdExample): void {
  if (change.count++ < MOST_EXAMPLES) change.examples.push(example());
}

export interface Side {
  readonly origin: IdOrigin;
  readonly tables: LoadedWorkflow["tables"];
}

export interface Reading {
  readonly store: ObjectStore;
  readonly arena: Arena;
}

const tableOf = ({ origin }: Side): SavedTable => origin.vocabulary.result!.table!;
const keyTypeOf = (side: Side) => tableOf(side).fields[0].type;
const hasBit = (bits: Uint8Array, at: number) => (bits[at >>> 3] & (1 << (at & 7))) !== 0;

function setBit(bits: Uint8Array, at: number): void {
  bits[at >>> 3] |= 1 << (at & 7);
}

async function* keysOf({ store, arena }: Reading, side: Side) {
  using scope = arena.open("reading a vocabulary");
  await using scanner = new Scanner(store, arena);
  for await (const { columns, ordinal } of readTable(scanner, { table: tableOf(side), values: [] }, side.tables)) {
    yield { scope, first: ordinal, keys: flatten(scope, columns[0]) as FlatVector };
    scope.reset();
  }
}

/** Notes the rows whose bit is not set. */
async function noteUnmatched(
  reading: Reading,
  side: Side,
  matched: Uint8Array,
  change: IdChange,
  key: "before" | "after",
  count: number,
) {
  change.count = count;
  const wanted = Math.min(count, MOST_EXAMPLES);
  if (wanted === 0) return;
  for await (const { first, keys } of keysOf(reading, side)) {
    for (let row = 0; row < keys.length; row++) {
      if (hasBit(matched, first + row)) continue;
      const example = { value: entryOf(side.origin, keys, row), [key]: side.origin.firstId + first + row };
      if (change.examples.push(example) === wanted) return;
    }
  }
}

/** Numbers match by value, as they do when a workflow looks them up. Keys of other differing types never match. */
function areComparable(before: Side, after: Side): boolean {
  const types = [keyTypeOf(before), keyTypeOf(after)];
  if (!before.origin.decodeKey !== !after.origin.decodeKey) return false;
  return sameType(types[0], types[1]) || types.every(isNumber);
}

/** Calls `onMatch` for each key that both have, with its row in each. */
async function join(
  reading: Reading,
  before: Side,
  after: Side,
  onMatch: (beforeRow: number, afterRow: number, value: () => PlainValue) => void,
): Promise<void> {
  const { arena } = reading;
  const { rows, keyBytes } = tableOf(before);
  const type = keyTypeOf(before);
  const parts = Math.ceil(KeyTable.bytesFor(type, rows, keyBytes) / (HELD_SHARE * arena.capacity));
  const partRows = Math.ceil(rows / parts);
  for (let start = 0; start < rows; start += partRows) {
    using held = new KeyTable(arena, "a vocabulary", type);
    held.reserve(partRows, Math.ceil(keyBytes / parts));
    // Keys are numbered as they arrive, so a key's number is its row less `start`.
    for await (const { scope, first, keys } of keysOf(reading, before)) {
      const [from, to] = [Math.max(0, start - first), Math.min(keys.length, start + partRows - first)];
      if (to <= 0) break;
      if (from < to) held.intern(scope, slice(scope, keys, from, to));
    }
    for await (const { scope, first, keys } of keysOf(reading, after)) {
      const found = held.find(scope, canonicalKeys(scope, castExactly(scope, keys, type)));
      let row = 0;
      const value = () => entryOf(after.origin, keys, row);
      for (; row < found.length; row++) if (found[row] >= 0) onMatch(start + found[row], first + row, value);
    }
  }
}

/** Either side may be absent. */
export async function compareVocabularies(reading: Reading, before?: Side, after?: Side): Promise<IdChanges> {
  const changes = noIdChanges();
  const [beforeRows, afterRows] = [before, after].map((side) => (side ? tableOf(side).rows : 0));
  using scope = reading.arena.open("comparing vocabularies");
  const [inBefore, inAfter] = [beforeRows, afterRows].map((rows) => scope.zeros(Uint8Array, Math.ceil(rows / 8)));
  if (before && after) {
    const [beforeFirst, afterFirst] = [before.origin.firstId, after.origin.firstId];
    if (beforeFirst === afterFirst && tableName(tableOf(before)) === tableName(tableOf(after)))
      return { ...changes, kept: beforeRows };
    if (areComparable(before, after) && afterRows > 0) {
      await join(reading, before, after, (beforeRow, afterRow, value) => {
        setBit(inBefore, beforeRow);
        setBit(inAfter, afterRow);
        const [was, is] = [beforeFirst + beforeRow, afterFirst + afterRow];
        if (was === is) changes.kept++;
        else note(changes.moved, () => ({ value: value(), before: was, after: is }));
      });
    }
  }
  const shared = changes.kept + changes.moved.count;
  if (before) await noteUnmatched(reading, before, inBefore, changes.removed, "before", beforeRows - shared);
  if (after) await noteUnmatched(reading, after, inAfter, changes.added, "after", afterRows - shared);
  return changes;
}
