import {
  BINARY,
  type BytesVector,
  type DataType,
  type FlatVector,
  isFloat,
  isNested,
  located,
  type Scope,
  type Vector,
} from "@millrace/core";
import { type GroupAccumulator, groupNumbers, mergePacked, readPacked, take } from "@millrace/kernels";
import type { BarrierPlan, PlannedField } from "./barrier-plan.ts";
import { groupBounds, orderOf } from "./groups.ts";
import { RowPick } from "./row-picks.ts";

/** One accumulator over one of the barrier's inputs, and the fields that read it. */
export interface GroupState {
  readonly accumulator: GroupAccumulator;
  readonly input: number;
  readonly fields: readonly PlannedField[];
}

/**
 * A barrier's groups as rows that can be merged: the keys, each accumulator's packed state, and each pick's inputs.
 * Tasks can then aggregate their own rows by hash, and exchange one row for each group.
 */
export class PartialGroups {
  /** The positions of the keys among the barrier's inputs. */
  readonly keyInputs: readonly number[];
  readonly states: readonly GroupState[];
  readonly picks: readonly RowPick[];
  readonly types: readonly DataType[];
  readonly #plan: BarrierPlan;

  /** Undefined if any field needs all of a group's rows, or if dropping repeated keys as they come does the same. */
  static of(plan: BarrierPlan): PartialGroups | undefined {
    if (plan.barrier.groupKeys === 0 || plan.takesFirstArrivals) return undefined;
    const isMergeable = ({ aggregate, type }: PlannedField) =>
      aggregate!.accumulated || (aggregate!.picks && !isNested(type));
    return plan.fields.every(isMergeable) ? new PartialGroups(plan) : undefined;
  }

  private constructor(plan: BarrierPlan) {
    const keyInputs = plan.keys.slice(0, plan.barrier.groupKeys).map(({ column }) => column);
    this.#plan = plan;
    this.keyInputs = keyInputs;
    this.states = plan.sets.flatMap((fields) => {
      const [{ aggregate, inputs }] = fields;
      return aggregate!.accumulated
        ? { accumulator: aggregate!.accumulated.accumulator, input: inputs[0], fields }
        : [];
    });
    // A float key is picked, to say whether it was 0 or -0 in that row.
    const isKey = ({ inputs, type }: PlannedField) => keyInputs.includes(inputs[0]) && !isFloat(type);
    this.picks = RowPick.allOf(
      plan,
      plan.fields.filter((field) => field.aggregate!.picks && !isKey(field)),
    );
    const typesOf = (inputs: readonly number[]) => inputs.map((at) => plan.inputs[at].type);
    this.types = [
      ...typesOf(keyInputs),
      ...this.states.map(() => BINARY),
      ...this.picks.flatMap(({ inputs }) => typesOf(inputs)),
    ];
  }

  /** Makes one row, in key order, of the rows with each key. Those must come in the order of the input. */
  merge(scope: Scope, columns: readonly Vector[]): Vector[] {
    const given = columns.slice(0, this.keyInputs.length) as FlatVector[];
    const order = orderOf(
      scope,
      given.map((values) => ({ values })),
    );
    const keys = given.map((key) => take(scope, key, order));
    const bounds = groupBounds(scope, keys);
    const groups = groupNumbers(scope, bounds);
    const count = bounds.length - 1;
    const merged = this.states.map(({ accumulator }, at) => {
      const packed = take(scope, columns[keys.length + at] as BytesVector, order);
      return mergePacked(scope, accumulator, packed, groups, count, (step, states) => [
        accumulator.pack(step, states),
      ])[0];
    });
    const picked = this.#byPick(columns).flatMap((unsorted, at) => {
      const sorted = unsorted.map((column) => take(scope, column, order));
      const rows = this.picks[at].choose(scope, groups, count, sorted);
      return sorted.map((column) => take(scope, column, rows));
    });
    return [...keys.map((key) => take(scope, key, bounds.subarray(0, count))), ...merged, ...picked];
  }

  /** The barrier's fields, from one row for each group. */
  finish(scope: Scope, columns: readonly Vector[]): Vector[] {
    const plan = this.#plan;
    const results = new Map<PlannedField, Vector>();
    for (const [at, { accumulator, fields }] of this.states.entries()) {
      const read = (step: Scope, states: Uint8Array) =>
        fields.map(({ name, aggregate }) =>
          located(plan.placeOf(name), () => aggregate!.accumulated!.finish(step, states)),
        );
      const packed = columns[this.keyInputs.length + at] as BytesVector;
      for (const [field, result] of readPacked(scope, accumulator, packed, read).entries())
        results.set(fields[field], result);
    }
    for (const [at, kept] of this.#byPick(columns).entries()) {
      const { fields, inputs } = this.picks[at];
      for (const field of fields) results.set(field, kept[inputs.indexOf(field.inputs[0])]);
    }
    return plan.fields.map((field) => results.get(field) ?? columns[this.keyInputs.indexOf(field.inputs[0])]);
  }

  #byPick(columns: readonly Vector[]): Vector[][] {
    const left = columns.slice(this.keyInputs.length + this.states.length);
    return this.picks.map(({ inputs }) => left.splice(0, inputs.length));
  }
}
