import type { DataType, FlatVector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { validityOf } from "@millrace/kernels";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskContext } from "../context.ts";
import { RepeatFinder } from "./repeat-finder.ts";

/** Puts a side table's rows in the order of their first column, and stops if that proves not to be a key. */
export class RowsByKey {
  /** False once a value of it has been missing, or has come twice. */
  isKey = true;
  readonly #context: TaskContext;
  readonly #types: readonly DataType[];

  constructor(context: TaskContext, types: readonly DataType[]) {
    this.#context = context;
    this.#types = types;
  }

  async *sort(batches: AsyncIterable<Batch>): AsyncGenerator<Batch> {
    const context = this.#context;
    using scope = context.arena.open("sorting a side table");
    const layout = { types: this.#types, keys: [{ column: 0 }] };
    await using sorter = new Sorter(context, scope.owner, layout, context.memory.grant("sort"));
    for await (const { columns } of batches) {
      this.isKey = !validityOf(scope, columns[0])?.includes(0);
      if (!this.isKey) return;
      await sorter.append(columns);
      scope.reset();
    }
    using repeats = new RepeatFinder(context.arena, scope.owner);
    for await (const batch of sorter.sorted()) {
      this.isKey = repeats.firstIn(batch.columns[0] as FlatVector) < 0;
      if (!this.isKey) return;
      yield batch;
    }
  }
}
