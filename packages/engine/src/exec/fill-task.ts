import type { Field, FixedVector, FlatVector } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import type { Slice } from "../table/stored-table.ts";
import type { TaskType } from "./context.ts";

/** Some rows of the shared table of this name. Its `fields` are the key, and then its values. */
export interface TableRows {
  readonly name: string;
  readonly fields: readonly Field[];
  readonly slice: Slice;
}

export interface FillInput {
  /** The result is in memory, so a task that an earlier run or repair finished must not count as this one. */
  readonly attempt: string;
  readonly parts: readonly TableRows[];
}

/** Enters rows into the tables that the threads share. One that is left unfilled is built by each task that needs it. */
export const fillTask: TaskType<FillInput, null> = {
  kind: "fill",
  holders: [],
  async run({ parts }, { arena, scanner, tables, advance }) {
    using scope = arena.open("filling a shared table");
    for (const { name, fields, slice } of parts) {
      for await (const { columns, rows, ordinal } of scanner.scan(fields, [slice])) {
        const [keys, ...values] = columns.map((column) => flatten(scope, column) as FlatVector);
        tables.shared?.enter(scope, name, ordinal, keys, values as FixedVector[]);
        scope.reset();
        advance(rows);
      }
    }
    return null;
  },
};
