import { type FlatVector, MiB } from "@millrace/core";
import { type LoadedWorkflow, readTable, Scanner } from "@millrace/engine";
import { createArena, flatten } from "@millrace/kernels";
import { entryOf, type IdOrigin, numbersOf, type PlainValue } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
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

/** Makes the function that summarises a workflow's vocabularies, one at a time, by streaming their tables. */
export function vocabularySummariser(store: ObjectStore, { tables }: LoadedWorkflow) {
  const arena = createArena(48 * MiB);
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
        values.push(entryOf(origin, keys, row));
        usage.ranks[rank] = counts[row];
      }
      scope.reset();
    }
    return { values, singletons, usage: usage.count > 0 ? usage : undefined };
  };
}
