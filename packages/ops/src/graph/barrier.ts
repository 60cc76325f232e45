// A barrier sees every row before it gives any. Steps after it read its output as
// they would a file, so only the columns that they use are ever computed.
import { type ColumnSchema, type DataType, FLOAT64, plainColumn, type Scope, type Vector } from "@millrace/core";
import { type GroupAccumulator, take } from "@millrace/kernels";
import { commonRows, type GraphState } from "./graph-state.ts";
import type { Column, RowSet, Slot } from "./nodes.ts";
import { withOrigin } from "./origin.ts";

/** Makes one value of each group of rows. */
export interface Aggregate {
  readonly type: DataType;
  /** Group `i` is rows `bounds[i]` up to `bounds[i + 1]`. */
  compute(scope: Scope, inputs: readonly Vector[], bounds: Int32Array): Vector;
  /** Set if the value follows from an accumulator's state over the one input. Aggregates of a column then share it. */
  readonly accumulated?: {
    readonly accumulator: GroupAccumulator;
    finish(scope: Scope, states: Uint8Array): Vector;
  };
  /** The same value from a larger state, for a column that has that state anyway. */
  readonly fromLargerState?: Aggregate;
  /** Set if the value is the one input's in a single row of the group. This says which. */
  readonly picks?: "first" | "last" | "min" | "max";
  /** How to take a group that is too large to hold. By default, `compute` is applied to its own results. */
  readonly inPieces?: {
    /** Set if the pieces must be the values of the first input that are not missing, in ascending order. */
    readonly sorted?: boolean;
    /** Set if `compute` is quicker than sorting the values, and needs no more memory. It then gets any that fit. */
    readonly selects?: boolean;
    /** What is worth keeping of one piece. If `sorted`, `place` says where it lies among all the values. */
    shrink(scope: Scope, inputs: readonly Vector[], place: { start: number; total: number }): readonly Vector[];
    /** The group's one value, from all that was kept. */
    finish(scope: Scope, kept: readonly Vector[]): Vector;
  };
}

export interface BarrierOptions {
  /** A stable sort by scalar columns, with missing values last. */
  readonly orderBy?: readonly { readonly column: Column; readonly descending?: boolean }[];
  /** Gives one row for each value of these scalar columns, in their order. Rows with a missing part are dropped. */
  readonly groupBy?: readonly Column[];
  /** Gives each row as many times as this float64 column says. It cannot be combined with the others. */
  readonly repeat?: Column;
}

export interface Barrier {
  readonly kind: "barrier";
  readonly id: string;
  readonly label: string;
  /** The group's keys, then the order within it. */
  readonly keys: readonly { readonly slot: Slot; readonly descending: boolean }[];
  readonly groupKeys: number;
  readonly repeat: Slot | undefined;
}

export interface BarrierField {
  /** With none, the field numbers the copies of each repeated row. */
  readonly inputs: readonly Slot[];
  readonly aggregate?: Aggregate;
  /** The inputs, and the slots that decide the barrier's rows. */
  readonly needs: readonly Slot[];
}

export const firstOf = (type: DataType): Aggregate => ({
  type,
  picks: "first",
  compute: (scope, [values], bounds) => take(scope, values, bounds.subarray(0, -1)),
});

/** The columns that come out of a barrier. */
export class BarrierOutput {
  readonly #state: GraphState;
  readonly #barrier: Barrier;
  readonly #rows: RowSet;
  readonly #deciding: readonly Column[];
  readonly #carried = new Map<Slot, Slot>();
  readonly #names = new Set<string>();

  constructor(state: GraphState, id: string, label: string, options: BarrierOptions) {
    const { orderBy = [], groupBy = [], repeat } = options;
    const keys = [...groupBy.map((column) => ({ column, descending: false })), ...orderBy];
    this.#state = state;
    this.#deciding = repeat ? [repeat] : keys.map(({ column }) => column);
    this.#barrier = {
      kind: "barrier",
      id,
      label,
      keys: keys.map(({ column, descending = false }) => ({ slot: column.slot, descending })),
      groupKeys: groupBy.length,
      repeat: repeat?.slot,
    };
    const inputRows = commonRows(this.#deciding);
    const position = plainColumn({ name: "position", type: FLOAT64 });
    let positions: Slot | undefined;
    this.#rows = {
      madeBy: label,
      origin: this.#barrier,
      positions: () => (positions ??= this.carry({ ...position, slot: inputRows.positions() }).slot),
      ordinals: () => state.ordinalsOf(this.#rows),
    };
  }

  /** The column in the new order. Of a group, that is its first value. */
  readonly carry = (column: Column): Column => {
    const aggregate = this.#barrier.groupKeys > 0 ? firstOf(column.type) : undefined;
    const slot = this.#carried.get(column.slot) ?? this.#field(column, [column], aggregate);
    this.#carried.set(column.slot, slot);
    return withOrigin({ ...column, slot }, { kind: "same", source: column });
  };

  aggregate(schema: Omit<ColumnSchema, "type">, inputs: readonly Column[], aggregate: Aggregate): Column {
    const output = { ...schema, type: aggregate.type };
    return { ...output, slot: this.#field(output, inputs, aggregate) };
  }

  /** Which copy of its row each is, from 0. */
  copyNumbers(): Column {
    const schema = plainColumn({ name: "copy", type: FLOAT64 });
    return { ...schema, slot: this.#field(schema, []) };
  }

  #field(schema: ColumnSchema, inputs: readonly Column[], aggregate?: Aggregate): Slot {
    const all = [...this.#deciding, ...inputs];
    commonRows(all);
    let name = schema.name;
    while (this.#names.has(name)) name += "'";
    this.#names.add(name);
    const made = { inputs: inputs.map(({ slot }) => slot), aggregate, needs: all.map(({ slot }) => slot) };
    return this.#state.source({ ...schema, name }, this.#rows, made).slot;
  }
}
