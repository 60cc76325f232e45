import {
  dataError,
  type FlatVector,
  INT64,
  locate,
  quote,
  sumOf,
  type Vector,
  valueAt,
  vectorBytes,
  vectorOf,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { canonicalKeys, compareValues, concat, flatten, repeat, slice } from "@millrace/kernels";
import { type KeyedState, keyChanges, type SizedField, type StoreRequest } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";
import { Sorter } from "../exchange/sorter.ts";
import { writeTable } from "../fit/table-writer.ts";
import type { Slice } from "../input/table.ts";
import type { TaskContext, TaskType } from "../tasks/task.ts";
import { readSlots } from "./stage-input.ts";

const STEP_VALUES = 4096;

export interface StoreInput {
  readonly workflow: string;
  readonly store: string;
  readonly slices: readonly Slice[];
}

async function* rowsOf(
  context: TaskContext,
  input: StoreInput,
  { columns, vocabulary }: StoreRequest,
): AsyncGenerator<Batch> {
  if (!vocabulary?.values) {
    for await (const batch of readSlots(
      context,
      input.workflow,
      columns.map(({ slot }) => slot),
      input.slices,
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

/** Adds a count of 0 to each entry, and ends by checking that no two are equal. */
async function* asVocabulary(
  context: TaskContext,
  { vocabulary }: StoreRequest,
  batches: AsyncIterable<Batch>,
): AsyncGenerator<Batch> {
  using scope = context.arena.open("checking a vocabulary");
  using held = scope.fork();
  const layout = { types: [vocabulary!.type], keys: [{ column: 0 }] };
  await using sorter = new Sorter(context, scope.owner, layout, context.arena.capacity / 4);
  for await (const { rows, columns } of batches) {
    const entries = canonicalKeys(scope, flatten(scope, columns[0]) as FlatVector);
    if (entries.valid?.includes(0))
      throw dataError("The vocabulary has a missing entry. Remove it: missing values have an id of their own.");
    await sorter.append([entries]);
    yield { rows, columns: [entries, repeat(scope, INT64, 0n, rows)] };
    scope.reset();
  }
  let last: Vector | undefined;
  for await (const { rows, columns } of sorter.sorted()) {
    const entries = columns[0] as FlatVector;
    const continues = last && compareValues(last as FlatVector, 0, entries, 0) === 0;
    const twin = continues ? 0 : keyChanges(scope, [entries]).indexOf(0);
    if (twin >= 0)
      throw dataError(
        `The vocabulary has ${quote(String(valueAt(entries, twin)))} twice. Its entries must be distinct.`,
      );
    held.reset();
    last = concat(held, [slice(scope, entries, rows - 1, rows)]);
    scope.reset();
  }
}

/** The size of the values alone, which does not depend on how they were cut into batches. */
function contentBytes(vector: Vector): number {
  if (vector.layout === "fixed") return vectorBytes({ ...vector, valid: null }) + vector.length;
  if (vector.layout === "list") return contentBytes(vector.elements) + 5 * vector.length;
  return vector.layout === "struct" ? sumOf(vector.fields, contentBytes) + vector.length : vectorBytes(vector);
}

/** Writes the rows of a side table, or the entries of a vocabulary, as a table of the workflow. */
export const storeTask: TaskType<StoreInput, { readonly state: KeyedState; readonly object: ObjectInfo }> = {
  kind: "store",
  async run(input, context) {
    const request = (await context.workflow(input.workflow)).program.stores.get(input.store)!;
    const { vocabulary, columns, name, label } = request;
    const fields = vocabulary
      ? [
          { name: "value", type: vocabulary.type },
          { name: "count", type: INT64 },
        ]
      : columns.map((column) => ({ name: column.name, type: column.type }));
    const sizes = fields.map(() => 0);
    async function* measured(batches: AsyncIterable<Batch>): AsyncGenerator<Batch> {
      for await (const batch of batches) {
        for (const [at, column] of batch.columns.entries()) sizes[at] += contentBytes(column);
        if (batch.rows > 0) yield batch;
      }
    }
    try {
      const rows = rowsOf(context, input, request);
      const { table, object } = await writeTable(
        context,
        name,
        fields,
        measured(vocabulary ? asVocabulary(context, request, rows) : rows),
      );
      const sized = fields.map((field, at): SizedField => ({ ...field, bytes: sizes[at] }));
      return { object, state: { valueCount: 0, missingCount: 0, leftOutCount: 0, table: { ...table, fields: sized } } };
    } catch (error) {
      throw locate(error, label);
    }
  },
};
