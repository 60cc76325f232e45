import { type FlatVector, MillraceError, quote, usageError, valueAt } from "@millrace/core";
import { createArena, flatten } from "@millrace/kernels";
import { entryOf, idOriginOf, outputNamed, type PlainValue, tableName, vocabularySize } from "@millrace/ops";
import type { Runtime } from "../../runtime/job.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { MemoryBudget } from "../../runtime/memory-budget.ts";
import { readTable } from "../../table/saved-table.ts";
import { Scanner } from "../../table/scanner.ts";

/** About what an entry of a vocabulary takes on the JavaScript heap while the lists grow, besides its text. */
const ENTRY_BYTES = 144;

/** The values that have ids, in id order. */
export interface Vocabulary {
  /** The number of values, which the lists fall short of if a limit was given. */
  readonly size: number;
  readonly values: PlainValue[];
  /** How often each value occurred in the fit data; 0 for values that were supplied without counts. */
  readonly counts: number[];
  readonly ids: number[];
  /** How many of the fit data's values were missing, and how many were left without an id of their own. */
  readonly nullCount: number;
  readonly outOfVocabularyCount: number;
}

export async function readVocabulary(
  { store, settings }: Runtime,
  { program, tables }: LoadedWorkflow,
  column: string,
  limit = Number.POSITIVE_INFINITY,
): Promise<Vocabulary> {
  const origin = idOriginOf(outputNamed(program, column).slot);
  if (!origin)
    throw usageError(`${quote(column)} has no vocabulary. Only the outputs of Categorify and LabelEncode have one.`);
  const { vocabulary, firstId } = origin;
  const size = vocabularySize(origin);
  const wanted = Math.min(size, limit);
  const { table, missingCount, leftOutCount } = vocabulary.result!;
  const budget = new MemoryBudget(settings.memoryBytes);
  const entryBytes = ENTRY_BYTES + (2 * table!.keyBytes) / Math.max(1, size);
  const most = Math.floor(budget.spareBytes / entryBytes);
  if (wanted > most) {
    throw new MillraceError(
      "memory",
      `The ${size} values of ${quote(column)} do not fit the memory limit as lists. Ask for { limit: ${most} } or fewer, or read vocabularies/${tableName(table!)}.`,
    );
  }
  const lists = { owner: "the lists", processBytes: wanted * entryBytes, threadBytes: 0 };
  const arena = createArena(budget.with(lists).arenaBytes(1));
  using scope = arena.open("reading a vocabulary");
  await using scanner = new Scanner(store, arena);
  const [values, counts]: [PlainValue[], number[]] = [[], []];
  for await (const { rows, columns } of readTable(scanner, { table: table!, values: ["count"] }, tables)) {
    const keys = flatten(scope, columns[0]) as FlatVector;
    for (let row = 0; row < rows && values.length < wanted; row++) {
      values.push(entryOf(origin, keys, row));
      counts.push(Number(valueAt(columns[1], row)));
    }
    if (values.length === wanted) break;
    scope.reset();
  }
  return {
    size,
    values,
    counts,
    ids: values.map((_, rank) => firstId + rank),
    nullCount: missingCount,
    outOfVocabularyCount: leftOutCount,
  };
}
