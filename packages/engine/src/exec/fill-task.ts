import type { Field, FlatVector } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import type { Slice } from "../table/stored-table.ts";
import type { TaskType } from "./context.ts";

export interface FillInput {
  /** The result is in memory, so a task that an earlier run or repair finished must not count as this one. */
  readonly attempt: string;
  /** Some rows each of the tables of these names. */
  readonly parts: readonly { readonly name: string; readonly key: Field; readonly slices: readonly Slice[] }[];
}

/** Enters keys into the tables that the threads share. One that is left unfilled is built by each task that needs it. */
export const fillTask: TaskType<FillInput, null> = {
  kind: "fill",
  holders: [],
  async run({ parts }, { arena, scanner, tables, advance }) {
    using scope = arena.open("filling a shared table");
    for (const { name, key, slices } of parts) {
      for await (const { columns, rows, ordinal } of scanner.scan([key], slices)) {
        tables.shared?.enter(name, flatten(scope, columns[0]) as FlatVector, ordinal);
        scope.reset();
        advance(rows);
      }
    }
    return null;
  },
};
