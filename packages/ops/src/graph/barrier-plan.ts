import {
  type Field,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  groupBy,
  located,
  quote,
  type Scope,
  type Vector,
} from "@millrace/core";
import {
  accumulateSorted,
  address,
  bothValid,
  countValid,
  flatten,
  kernelsOf,
  nonZeroRows,
  slice,
  take,
  validityOf,
} from "@millrace/kernels";
import type { Aggregate, Barrier } from "./barrier.ts";
import { groupBounds, orderOf } from "./groups.ts";
import type { Slot, SourceNode } from "./nodes.ts";

export interface PlannedField extends Field {
  /** Positions among the plan's inputs. */
  readonly inputs: readonly number[];
  readonly aggregate?: Aggregate;
}

/** Has fields read a larger state than they need, where another field keeps it for the same input. */
function withFewestStates(fields: readonly PlannedField[]): PlannedField[] {
  const byInput = groupBy(fields, ({ inputs }) => inputs[0]);
  return fields.map((field) => {
    const larger = field.aggregate?.fromLargerState;
    const keepsIt = ({ aggregate }: PlannedField) =>
      aggregate?.accumulated?.accumulator === larger!.accumulated!.accumulator;
    return larger && byInput.get(field.inputs[0])!.some(keepsIt) ? { ...field, aggregate: larger } : field;
  });
}

/** Puts fields that read the same accumulator over the same input together, and every other by itself. */
function sharingStates(fields: readonly PlannedField[]): PlannedField[][] {
  const sets: PlannedField[][] = [];
  const byInput = new Map<number, PlannedField[][]>();
  for (const field of fields) {
    const accumulator = field.aggregate?.accumulated?.accumulator;
    const ofInput = byInput.get(field.inputs[0]) ?? [];
    const set = accumulator && ofInput.find(([first]) => first.aggregate!.accumulated!.accumulator === accumulator);
    if (set) set.push(field);
    else {
      sets.push([field]);
      if (accumulator) byInput.set(field.inputs[0], [...ofInput, sets.at(-1)!]);
    }
  }
  return sets;
}

/** A barrier, cut down to the fields that are wanted. Its methods work on rows in memory. */
export class BarrierPlan {
  readonly barrier: Barrier;
  readonly inputs: readonly Slot[];
  readonly keys: readonly { readonly column: number; readonly descending: boolean }[];
  readonly fields: readonly PlannedField[];
  /** The fields, in sets that are computed together. */
  readonly sets: readonly PlannedField[][];

  /** `wanted` are outputs of one barrier. */
  constructor(wanted: readonly SourceNode[]) {
    this.barrier = wanted[0].outputs[0].rows.origin as Barrier;
    this.inputs = [...new Set(wanted.flatMap(({ made }) => made!.needs))];
    const positions = new Map(this.inputs.map((slot, at) => [slot, at]));
    this.keys = this.barrier.keys.map(({ slot, descending }) => ({ column: positions.get(slot)!, descending }));
    const fields = wanted.map(({ name, outputs, made }) => ({
      name,
      type: outputs[0].type,
      inputs: made!.inputs.map((slot) => positions.get(slot)!),
      aggregate: made!.aggregate,
    }));
    this.fields = withFewestStates(fields);
    this.sets = sharingStates(this.fields);
  }

  /** Whether it wants nothing of a group but the row that came first. */
  get takesFirstArrivals(): boolean {
    const isUnordered = this.barrier.groupKeys > 0 && this.barrier.groupKeys === this.keys.length;
    return isUnordered && this.fields.every(({ aggregate }) => aggregate!.picks === "first");
  }

  /** The rows that take part: all but those that belong to no group. */
  admit(scope: Scope, columns: readonly Vector[]): readonly Vector[] {
    const valid = this.keys
      .slice(0, this.barrier.groupKeys)
      .reduce<Uint8Array | null>((all, { column }) => bothValid(scope, all, validityOf(scope, columns[column])), null);
    if (!valid || countValid(scope, valid) === valid.length) return columns;
    const rows = nonZeroRows(scope, valid);
    return columns.map((column) => take(scope, column, rows));
  }

  /** Where each group of sorted rows starts, and where the last ends. */
  bounds(scope: Scope, columns: readonly Vector[]): Int32Array {
    const keys = this.keys.slice(0, this.barrier.groupKeys);
    return groupBounds(
      scope,
      keys.map(({ column }) => flatten(scope, columns[column]) as FlatVector),
    );
  }

  /** The fields of sorted rows that make up whole groups. */
  aggregate(scope: Scope, columns: readonly Vector[], bounds: Int32Array): Vector[] {
    const results = new Map<PlannedField, Vector>();
    for (const set of this.sets)
      for (const [at, result] of this.#aggregateSet(scope, set, columns, bounds).entries())
        results.set(set[at], result);
    return this.fields.map((field) => results.get(field)!);
  }

  #aggregateSet(scope: Scope, set: readonly PlannedField[], columns: readonly Vector[], bounds: Int32Array): Vector[] {
    const inputs = set[0].inputs.map((at) => columns[at]);
    const each = (compute: (aggregate: Aggregate) => Vector) =>
      set.map(({ name, aggregate }) => located(this.placeOf(name), () => compute(aggregate!)));
    const accumulator = set[0].aggregate!.accumulated?.accumulator;
    if (!accumulator) return each((aggregate) => aggregate.compute(scope, inputs, bounds));
    return accumulateSorted(scope, accumulator, inputs[0], bounds, (stepScope, states) =>
      each(({ accumulated }) => accumulated!.finish(stepScope, states)),
    );
  }

  placeOf(field: string): string {
    return `${quote(field)} of ${this.barrier.label}`;
  }

  /** The fields of a barrier that only sorts. */
  select(columns: readonly Vector[]): Vector[] {
    return this.fields.map(({ inputs }) => columns[inputs[0]]);
  }

  /** The fields of repeated rows, at most `mostRows` at a time. The caller may reset `scope` between them. */
  *repeated(scope: Scope, columns: readonly Vector[], mostRows?: number): Generator<Vector[]> {
    using held = scope.fork();
    const counts = (flatten(held, columns[0]) as FixedVector<Float64Array>).values;
    let left = kernelsOf(held).sumCounts(address(held, counts), counts.length);
    // Explode has repeated the rows already.
    if (left === counts.length && left > 0 && !counts.includes(0)) return yield* this.#once(scope, columns, mostRows);
    let [row, copy] = [0, 0];
    do {
      const rows = scope.allocate(Int32Array, Math.min(left, mostRows ?? left));
      const copies = scope.allocate(Float64Array, rows.length);
      for (let at = 0; at < rows.length; at++) {
        for (; copy === counts[row]; copy = 0) row++;
        rows[at] = row;
        copies[at] = copy++;
      }
      left -= rows.length;
      yield this.fields.map(({ inputs }) =>
        inputs.length > 0 ? take(scope, columns[inputs[0]], rows) : fixedVector(FLOAT64, copies),
      );
    } while (left > 0);
  }

  *#once(scope: Scope, columns: readonly Vector[], mostRows = columns[0].length): Generator<Vector[]> {
    const { length } = columns[0];
    for (let start = 0; start < length; start += mostRows) {
      const end = Math.min(length, start + mostRows);
      yield this.fields.map(({ inputs }) =>
        inputs.length > 0
          ? slice(scope, columns[inputs[0]], start, end)
          : fixedVector(FLOAT64, scope.zeros(Float64Array, end - start)),
      );
    }
  }

  /** The whole barrier at once. */
  run(scope: Scope, inputs: readonly Vector[]): Vector[] {
    if (this.barrier.repeat) return [...this.repeated(scope, inputs)][0];
    const columns = this.admit(scope, inputs).map((column) => flatten(scope, column));
    const order = orderOf(
      scope,
      this.keys.map(({ column, descending }) => ({ values: columns[column] as FlatVector, descending })),
    );
    const sorted = columns.map((column) => take(scope, column, order));
    return this.barrier.groupKeys > 0 ? this.aggregate(scope, sorted, this.bounds(scope, sorted)) : this.select(sorted);
  }
}
