import { usageError } from "@millrace/core";
import type { PlainRow, PlainValue } from "../binding/plain-values.ts";
import type { RowTransformer } from "./row-transformer.ts";

/** A row's type without some columns. Where either's names are not known, it stays as it is. */
export type Without<Row, Name extends string> = string extends Name | keyof Row
  ? Row
  : [keyof Row] extends [never]
    ? Row
    : Omit<Row, Name>;

/**
 * The part of a workflow that serves rows, which is the same in Node and in a browser. `In` and `Out` are the caller's
 * word for the types of those rows: `millrace inspect --types` prints them.
 */
export abstract class RowServer<In extends object = object, Out extends object = PlainRow> {
  #preparing: Promise<RowTransformer> | undefined;
  #transformer: RowTransformer | undefined;

  /** Reads the tables into memory, once, so that rows can be served. It refuses tables that exceed the memory limit. */
  async prepare(): Promise<void> {
    this.#preparing ??= this.loadTransformer();
    const preparing = this.#preparing;
    try {
      const transformer = await preparing;
      if (this.#preparing === preparing) this.#transformer = transformer;
    } catch (error) {
      if (this.#preparing === preparing) this.#preparing = undefined;
      throw error;
    }
  }

  /**
   * Transforms one row exactly as a batch job would, or gives null if it is filtered out. An absent field is an
   * error, and null is a value.
   *
   * @example
   * await workflow.prepare();
   * workflow.transformRow({ user: "ada", price: null }); // { user: 17, price: -0.42 }
   */
  transformRow(row: In): Out | null {
    return this.#prepared("transformRow").transformRow(row) as Out | null;
  }

  /** Transforms rows as one dataset, so that Groupby, Sort and lags see them all. Filtered rows are left out. */
  transformRows(rows: readonly In[]): Out[] {
    return this.#prepared("transformRows").transformRows(rows) as Out[];
  }

  /** The value behind an output's id or scaled number, or behind each in a list. Reserved ids give null. */
  inverse(column: string, value: unknown): PlainValue {
    return this.#prepared("inverse").inverse(column, value);
  }

  protected abstract loadTransformer(): Promise<RowTransformer>;

  /** For when the statistics change. */
  protected unprepare(): void {
    this.#preparing = undefined;
    this.#transformer = undefined;
  }

  #prepared(use: string): RowTransformer {
    if (this.#transformer) return this.#transformer;
    throw usageError(
      `${use} needs a fitted workflow with its tables in memory. Call await workflow.prepare() first, and after each fit or update.`,
    );
  }
}
