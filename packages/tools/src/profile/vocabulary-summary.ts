import { bytesVector, type FlatVector, KiB } from "@millrace/core";
import { type LoadedWorkflow, MemoryBudget, type Runtime, readTable, Scanner } from "@millrace/engine";
import { createArena, flatten } from "@millrace/kernels";
import { entryOf, type IdOrigin, numbersOf, type PlainValue } from "@millrace/ops";
import { addCount, type IdUsage, sizeClassOf } from "./id-usage.ts";

export interface VocabularySummary {
  /** Its first entries. */
  readonly values: readonly PlainValue[];
  /** The fit's data. Values that were left out count as unseen. */
  readonly usage?: IdUsage;
  /** How many entries occurred once. */
  readonly singletons: number;
  /** How many values have an id only by luck: the singletons, or if some were left out, the rarest that were not. */
  readonly transient: number;
}

/** The entries among which the report finds the top values. */
const NAMED_RANKS = 32;
/** An entry with a higher count than this did not get its id by luck. */
const MOST_LUCKY_COUNT = 100;
/** More than the report shows of any value. */
const MOST_SHOWN_BYTES = 2 * KiB;

function shownEntry(origin: IdOrigin, keys: FlatVector, row: number): PlainValue {
  if (keys.layout !== "bytes" || origin.decodeKey) return entryOf(origin, keys, row);
  const start = keys.offsets[row];
  const offsets = Int32Array.of(start, Math.min(keys.offsets[row + 1], start + MOST_SHOWN_BYTES));
  return entryOf(origin, bytesVector(keys.type, offsets, keys.bytes), 0);
}

/** Makes the function that summarises a workflow's vocabularies, one at a time, by streaming their tables. */
export function vocabularySummariser({ store, settings }: Runtime, { tables }: LoadedWorkflow, countedRanks: number) {
  // It works after the threads have stopped, and takes the place of one.
  const arena = createArena(new MemoryBudget(settings.memoryBytes).arenaBytes(1));
  return async (origin: IdOrigin): Promise<VocabularySummary> => {
    const { vocabulary } = origin;
    const { table, valueCount, missingCount: missing, leftOutCount: unseen } = vocabulary.result!;
    const usage: IdUsage = { count: valueCount + missing, missing, unseen, ranks: [], bySize: [] };
    const values: PlainValue[] = [];
    const rarest = { count: Number.POSITIVE_INFINITY, values: 0 };
    using scope = arena.open("summarising a vocabulary");
    await using scanner = new Scanner(store, arena);
    for await (const batch of readTable(scanner, { table: table!, values: ["count"] }, tables)) {
      const [keys, countVector] = batch.columns.map((column) => flatten(scope, column) as FlatVector);
      const counts = numbersOf(scope, countVector);
      for (let row = 0, rank = batch.ordinal; row < batch.rows; row++, rank++) {
        addCount(usage.bySize, sizeClassOf(rank), counts[row]);
        if (counts[row] < rarest.count) [rarest.count, rarest.values] = [counts[row], 0];
        if (counts[row] === rarest.count) rarest.values += counts[row];
        if (rank < countedRanks) usage.ranks.push(counts[row]);
        if (rank < NAMED_RANKS) values.push(shownEntry(origin, keys, row));
      }
      scope.reset();
    }
    const singletons = rarest.count === 1 ? rarest.values : 0;
    return {
      values,
      singletons,
      transient: unseen > 0 && rarest.count <= MOST_LUCKY_COUNT ? rarest.values : singletons,
      usage,
    };
  };
}
