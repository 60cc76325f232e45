import { type DataType, dataError, type FlatVector, INT64, quote, type Vector, valueAt } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { canonicalKeys, compareValues, concat, fillValues, flatten, repeat, slice } from "@millrace/kernels";
import { keyChanges } from "@millrace/ops";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskContext } from "../context.ts";

/**
 * Turns entries that a user gave, with counts in a second column or without, into the rows of a vocabulary.
 * It ends by checking that no two are equal.
 */
export async function* asVocabulary(
  context: TaskContext,
  type: DataType,
  batches: AsyncIterable<Batch>,
): AsyncGenerator<Batch> {
  using scope = context.arena.open("checking a vocabulary");
  using held = scope.fork();
  const layout = { types: [type], keys: [{ column: 0 }] };
  await using sorter = new Sorter(context, scope.owner, layout, context.memory.grant("sort"));
  for await (const { rows, columns } of batches) {
    const entries = canonicalKeys(scope, flatten(scope, columns[0]) as FlatVector);
    if (entries.valid?.includes(0))
      throw dataError("The vocabulary has a missing entry. Remove it: missing values have an id of their own.");
    await sorter.append([entries]);
    const counts = columns[1]
      ? fillValues(scope, flatten(scope, columns[1]) as FlatVector, 0n)
      : repeat(scope, INT64, 0n, rows);
    yield { rows, columns: [entries, counts] };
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
