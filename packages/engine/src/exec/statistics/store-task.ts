import { locate, sumOf, type Vector, vectorBytes, vectorOf } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import type { KeyedState, SizedField, StoreRequest } from "@millrace/ops";
import type { TableLocations } from "../../runtime/loaded-workflow.ts";
import type { Slice } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { asVocabulary } from "./given-vocabulary.ts";
import { RepeatFinder } from "./repeat-finder.ts";
import { countFields, joinTables, partRowsOf, sidePartRows, writeTable } from "./table-writer.ts";

const STEP_VALUES = 4096;
const NO_COUNTS: KeyedState = { valueCount: 0, missingCount: 0, leftOutCount: 0 };

export interface StoreInput extends TaskRows {
  readonly store: string;
  /** The row before its own, whose key its first must not repeat. */
  readonly before?: readonly Slice[];
}

export interface StoredRows {
  readonly state: KeyedState;
  readonly locations: TableLocations;
}

/** One result from those of a table's tasks. It has no table if any of them found its key to be none. */
export function joinStored(shares: readonly StoredRows[]): StoredRows {
  const tables = shares.flatMap(({ state }) => state.table ?? []);
  if (tables.length < shares.length) return { locations: {}, state: NO_COUNTS };
  const bytesOf = (at: number) => sumOf(tables, ({ fields }) => (fields[at] as SizedField).bytes!);
  const fields = tables[0].fields.map((field, at): SizedField => ({ ...field, bytes: bytesOf(at) }));
  return {
    locations: Object.assign({}, ...shares.map(({ locations }) => locations)),
    state: { ...NO_COUNTS, table: { ...joinTables(tables), fields } },
  };
}

async function* rowsOf(
  context: TaskContext,
  input: StoreInput,
  { columns, vocabulary }: StoreRequest,
): AsyncGenerator<Batch> {
  if (!vocabulary?.values) {
    for await (const batch of readSlots(
      context,
      input,
      columns.map(({ slot }) => slot),
    ))
      yield { rows: batch.columns[0].length, columns: batch.columns };
    return;
  }
  using scope = context.arena.open("storing a vocabulary");
  for (let start = 0; start < vocabulary.values.length; start += STEP_VALUES) {
    const values = vectorOf(scope, vocabulary.type, vocabulary.values.slice(start, start + STEP_VALUES));
    yield { rows: values.length, columns: [values] };
    scope.reset();
  }
}

/** The size of the values alone, which does not depend on how they were cut into batches. */
function contentBytes(vector: Vector): number {
  if (vector.layout === "fixed") return vectorBytes({ ...vector, valid: null }) + vector.length;
  if (vector.layout === "list") return contentBytes(vector.elements) + 5 * vector.length;
  return vector.layout === "struct" ? sumOf(vector.fields, contentBytes) + vector.length : vectorBytes(vector);
}

/** Writes some parts of a side table, or the entries of a vocabulary, as a table of the workflow. */
export const storeTask: TaskType<StoreInput, StoredRows> = {
  kind: "store",
  holders: ["tables", "sort"],
  async run(input, context) {
    const request = (await context.workflow(input.workflow)).program.stores.get(input.store)!;
    const { vocabulary, checksKey, columns, name, label } = request;
    const fields = vocabulary
      ? countFields(vocabulary.type)
      : columns.map((column) => ({ name: column.name, type: column.type }));
    const sizes = fields.map(() => 0);
    using repeats = new RepeatFinder(context.arena, label);
    let isKeyed = true;
    async function* measured(batches: AsyncIterable<Batch>): AsyncGenerator<Batch> {
      for await (const batch of batches) {
        if (batch.rows === 0) continue;
        isKeyed = !checksKey || repeats.addIfKeys(batch.columns[0]);
        if (!isKeyed) return;
        for (const [at, column] of batch.columns.entries()) sizes[at] += contentBytes(column);
        yield batch;
      }
    }
    try {
      if (input.before)
        for await (const batch of readSlots(context, { ...input, slices: input.before }, [columns[0].slot]))
          repeats.addIfKeys(batch.columns[0]);
      const rows = rowsOf(context, input, request);
      const kept = vocabulary ? asVocabulary(context, vocabulary.type, rows) : rows;
      const partRows = (vocabulary ? partRowsOf : sidePartRows)(context.tuning);
      const { table, locations } = await writeTable(context, name, fields, measured(kept), partRows);
      if (!isKeyed) return { locations: {}, state: NO_COUNTS };
      const sized = fields.map((field, at): SizedField => ({ ...field, bytes: sizes[at] }));
      return { locations, state: { ...NO_COUNTS, table: { ...table, fields: sized } } };
    } catch (error) {
      throw locate(error, label);
    }
  },
};
