import { bytesVector, type FlatVector, KiB } from "@millrace/core";
import { type LoadedWorkflow, MemoryBudget, type Runtime, readTable, Scanner } from "@millrace/engine";
import { createArena, flatten } from "@millrace/kernels";
import { entryOf, type IdOrigin, numbersOf, type PlainValue } from "@millrace/ops";
import { addCount } from "./distribution.ts";
import { COUNTED_RANKS, type IdUsage, sizeClassOf } from "./id-usage.ts";

export interface VocabularySummary {
  /** Its first entries. */
  readonly values: readonly PlainValue[];
  /** The fit's data, if it was counted. Values that were left out count as unseen. */
  readonly usage?: IdUsage;
  /** How many entries occurred once. */
  readonly singletons: number;
}

/** More than the report shows of any value. */
const MOST_SHOWN_BYTES = 2 * KiB;

function shownEntry(origin: IdOrigin, keys: FlatVector, row: number): PlainValue {
  if (keys.layout !== "bytes" || origin.decodeKey) return entryOf(origin, keys, row);
  const start = keys.offsets[row];
  const offsets = Int32Array.of(start, Math.min(keys.offsets[row + 1], start + MOST_SHOWN_BYTES));
  return entryOf(origin, bytesVector(keys.type, offsets, keys.bytes), 0);
}

/** Makes the function that summarises a workflow's vocabularies, one at a time, by streaming their tables. */
export function vocabularySummariser({ store, settings }: Runtime, { tables }: LoadedWorkflow) {
  // It works after the threads have stopped, and takes the place of one.
  const arena = createArena(new MemoryBudget(settings.memoryBytes).arenaBytes(1));
  return async (origin: IdOrigin): Promise<VocabularySummary> => {
    const { vocabulary } = origin;
    const { table, valueCount, missingCount: missing, leftOutCount: unseen } = vocabulary.result!;
    const usage: IdUsage = { count: valueCount + missing, missing, unseen, ranks: {}, bySize: {} };
    const values: PlainValue[] = [];
    let singletons = 0;
    using scope = arena.open("summarising a vocabulary");
    await using scanner = new Scanner(store, arena);
    for await (const batch of readTable(scanner, { table: table!, values: ["count"] }, tables)) {
      const [keys, countVector] = batch.columns.map((column) => flatten(scope, column) as FlatVector);
      const counts = numbersOf(scope, countVector);
      for (let row = 0, rank = batch.ordinal; row < batch.rows; row++, rank++) {
        addCount(usage.bySize, sizeClassOf(rank), counts[row]);
        if (counts[row] === 1) singletons++;
        if (rank >= COUNTED_RANKS) continue;
        values.push(shownEntry(origin, keys, row));
        usage.ranks[rank] = counts[row];
      }
      scope.reset();
    }
    return { values, singletons, usage: usage.count > 0 ? usage : undefined };
  };
}
