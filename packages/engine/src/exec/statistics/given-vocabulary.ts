import { type DataType, dataError, type FlatVector, INT64, quote, valueAt } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { canonicalKeys, fillValues, flatten, repeat } from "@millrace/kernels";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskContext } from "../context.ts";
import { RepeatFinder } from "./repeat-finder.ts";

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
  using repeats = new RepeatFinder(context.arena, scope.owner);
  for await (const { columns } of sorter.sorted()) {
    const twin = repeats.add(columns[0] as FlatVector);
    if (twin >= 0)
      throw dataError(
        `The vocabulary has ${quote(String(valueAt(columns[0], twin)))} twice. Its entries must be distinct.`,
      );
  }
}
