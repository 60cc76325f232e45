// The aggregates that take their value from one row of a group: first, last, and the extremes of byte arrays.
import { type FlatVector, groupBy, type Scope, type Vector } from "@millrace/core";
import { flatten, pickRows } from "@millrace/kernels";
import type { BarrierPlan, PlannedField } from "./barrier-plan.ts";
import { sortableValues } from "./groups.ts";

/** Such a field orders rows by its own input, and the others by the barrier's keys. */
const isExtreme = ({ aggregate }: PlannedField): boolean => aggregate!.picks === "min" || aggregate!.picks === "max";

/** One row of each group, and the fields that read it. */
export class RowPick {
  readonly fields: readonly PlannedField[];
  /** The positions among the barrier's inputs of what is kept of the row: what it is chosen by, and what is read. */
  readonly inputs: readonly number[];
  readonly #order: BarrierPlan["keys"];
  readonly #end: "first" | "last";

  /** Fields that read the same row share a pick. */
  static allOf(plan: BarrierPlan, fields: readonly PlannedField[]): RowPick[] {
    const rowOf = (field: PlannedField) => `${field.aggregate!.picks} ${isExtreme(field) ? field.inputs[0] : ""}`;
    return [...groupBy(fields, rowOf).values()].map((sharing) => new RowPick(plan, sharing));
  }

  private constructor(plan: BarrierPlan, fields: readonly PlannedField[]) {
    const [{ aggregate, inputs }] = fields;
    const { picks } = aggregate!;
    this.fields = fields;
    this.#end = picks === "last" ? "last" : "first";
    this.#order = isExtreme(fields[0])
      ? [{ column: inputs[0], descending: picks === "max" }]
      : plan.keys.slice(plan.barrier.groupKeys);
    this.inputs = [...new Set([...this.#order.map(({ column }) => column), ...fields.map(({ inputs }) => inputs[0])])];
  }

  get keyCount(): number {
    return this.#order.length;
  }

  /** Each group's row, or -1 if it has none. `columns` are those of `inputs`, with each group's rows in input order. */
  choose(scope: Scope, groups: Int32Array, groupCount: number, columns: readonly Vector[]): Int32Array {
    const keys = this.#order.map(({ column, descending }) => {
      const values = flatten(scope, columns[this.inputs.indexOf(column)]) as FlatVector;
      return { values: sortableValues(scope, values), descending };
    });
    return pickRows(scope, groups, groupCount, keys, this.#end);
  }
}
