import {
  BINARY,
  type BytesVector,
  type DataType,
  type FlatVector,
  isFloat,
  located,
  type Scope,
  type Vector,
} from "@millrace/core";
import { type GroupAccumulator, groupNumbers, mergePacked, readPacked, take } from "@millrace/kernels";
import type { BarrierPlan, PlannedField } from "./barrier-plan.ts";
import { groupBounds, orderOf } from "./groups.ts";

/** One accumulator over one of the barrier's inputs, and the fields that read it. */
export interface GroupState {
  readonly accumulator: GroupAccumulator;
  readonly input: number;
  readonly fields: readonly PlannedField[];
}

/**
 * A barrier's groups as rows that can be merged in any order: the keys, and then each accumulator's packed state.
 * Tasks can then aggregate their own rows by hash, and exchange one row for each group.
 */
export class PartialGroups {
  /** The positions of the keys among the barrier's inputs. */
  readonly keyInputs: readonly number[];
  readonly states: readonly GroupState[];
  readonly types: readonly DataType[];
  readonly #plan: BarrierPlan;

  /** Undefined if any field needs the group's rows. A float key does, to say whether its first was 0 or -0. */
  static of(plan: BarrierPlan): PartialGroups | undefined {
    const keys = plan.keys.slice(0, plan.barrier.groupKeys).map(({ column }) => column);
    if (keys.length === 0 || keys.some((key) => isFloat(plan.inputs[key].type))) return undefined;
    const isMergeable = ({ aggregate, inputs }: PlannedField) =>
      aggregate!.accumulated || (aggregate!.isFirst && keys.includes(inputs[0]));
    return plan.fields.every(isMergeable) ? new PartialGroups(plan, keys) : undefined;
  }

  private constructor(plan: BarrierPlan, keyInputs: readonly number[]) {
    this.#plan = plan;
    this.keyInputs = keyInputs;
    this.states = plan.sets.flatMap((fields) => {
      const [{ aggregate, inputs }] = fields;
      return aggregate!.accumulated
        ? { accumulator: aggregate!.accumulated.accumulator, input: inputs[0], fields }
        : [];
    });
    this.types = [...keyInputs.map((at) => plan.inputs[at].type), ...this.states.map(() => BINARY)];
  }

  /** Makes one row, in key order, of the rows with each key. */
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
    return [...keys.map((key) => take(scope, key, bounds.subarray(0, count))), ...merged];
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
    return plan.fields.map((field) => results.get(field) ?? columns[this.keyInputs.indexOf(field.inputs[0])]);
  }
}
