import {
  type Arena,
  arrayTypeOf,
  clamp,
  type FlatVector,
  isFloat,
  KiB,
  MiB,
  type Scope,
  sumOf,
  type Vector,
} from "@millrace/core";
import { type AddRows, canonicalKeys, flatten, GroupPartitions, GroupStates, GroupTable } from "@millrace/kernels";
import type { PartialGroups } from "@millrace/ops";
import { rowsPerBytes } from "../../exchange/runs.ts";
import { PickedRows } from "./picked-rows.ts";

/** With fewer rows at a time, each accumulator would find its states pushed out of the cache by the others'. */
const STEP_ROWS = 256 * KiB;
/** About what numbering a row takes while its step lasts. */
const STEP_ROW_BYTES = 64;
/** The part of the task's grant that one step may add to its groups. */
const STEP_SHARE = 1 / 16;
/** The part for keys' dictionaries. One that filled the grant would cause a spill, and be numbered again, at every step. */
const DICTIONARY_SHARE = 1 / 2;
/** States that take more than this miss the processor's cache, so their rows are partitioned first. */
const CACHED_STATE_BYTES = 2 * MiB;
/** The rows before any wait in those partitions, the most that wait, and the part of the grant that they may take. */
const WAITING = { after: 256 * KiB, rows: MiB, share: 1 / 4 };

/** The table compares keys by their bits. */
const comparable = (scope: Scope, key: Vector): Vector =>
  isFloat(key.type) ? canonicalKeys(scope, flatten(scope, key) as FlatVector) : key;

/** The groups of some rows, in memory, with their states and picked rows. */
export class HashedGroups implements Disposable {
  rows = 0;
  readonly #partial: PartialGroups;
  readonly #table: GroupTable;
  readonly #scope: Scope;
  readonly #states: readonly GroupStates[];
  readonly #stateBytes: number;
  readonly #picked: readonly PickedRows[];
  /** The columns that the accumulators read, each once. */
  readonly #inputs: readonly number[];
  #partitions: GroupPartitions | undefined;

  constructor(arena: Arena, owner: string, partial: PartialGroups) {
    this.#partial = partial;
    this.#table = new GroupTable(arena, owner, partial.types.slice(0, partial.keyInputs.length));
    this.#scope = arena.open(owner);
    this.#states = partial.states.map(({ accumulator }) => new GroupStates(this.#scope, accumulator));
    this.#stateBytes = sumOf(partial.states, ({ accumulator }) => accumulator.stateBytes);
    this.#picked = partial.picks.map((pick) => new PickedRows(arena, owner, pick));
    this.#inputs = [...new Set(partial.states.map(({ input }) => input))];
  }

  get size(): number {
    return this.#table.size;
  }

  /** What the groups so far need, which is less than is held once the states have room to spare. */
  get bytes(): number {
    const pickedBytes = sumOf(this.#picked, ({ bytes }) => bytes);
    return this.#table.bytes + this.size * this.#stateBytes + pickedBytes + (this.#partitions?.bytes ?? 0);
  }

  /** The rows to add at a time, so that even if each is a new group, they take a small part of the budget. */
  stepRows(columns: readonly Vector[], budget: number): number {
    const { keyInputs, picks } = this.#partial;
    const kept = [...keyInputs, ...picks.flatMap(({ inputs }) => inputs)].map((at) => columns[at]);
    const mayBeLarge = picks.length > 0 || kept.some(({ type }) => !arrayTypeOf(type));
    const keptRows = mayBeLarge ? rowsPerBytes(kept, budget * STEP_SHARE) : STEP_ROWS;
    return Math.min(STEP_ROWS, keptRows, Math.ceil((budget * STEP_SHARE) / (STEP_ROW_BYTES + this.#stateBytes)));
  }

  add(scope: Scope, columns: readonly Vector[], budget: number): void {
    const groups = this.#table.intern(
      scope,
      this.#partial.keyInputs.map((at) => comparable(scope, columns[at])),
      budget * DICTIONARY_SHARE,
    );
    const room = Math.floor(clamp(budget / this.bytes, 1, 3) * this.size);
    for (const states of this.#states) states.reserve(this.size, room);
    const inputs = this.#inputs.map((at) => columns[at]);
    this.#partitions ??= this.#partitionsFor(inputs, budget);
    if (this.#partitions) this.#partitions.add(scope, this.size, groups, inputs);
    else this.#accumulate(scope, groups, inputs);
    for (const picked of this.#picked) picked.add(scope, this.size, groups, columns);
    this.rows += groups.length;
  }

  /** A row for each group, in no order. Nothing more can be added. */
  seal(): Vector[] {
    this.#partitions?.flush();
    this.#partitions?.[Symbol.dispose]();
    const packed = this.#partial.states.map(({ accumulator }, at) =>
      accumulator.pack(this.#scope, this.#states[at].all),
    );
    const keys = this.#table.seal(this.#scope);
    return [...keys, ...packed, ...this.#picked.flatMap((picked) => picked.seal(this.#scope, this.size))];
  }

  [Symbol.dispose](): void {
    for (const held of [this.#table, this.#scope, this.#partitions, ...this.#picked]) held?.[Symbol.dispose]();
  }

  readonly #accumulate: AddRows = (scope, groups, inputs, range) => {
    for (const [at, { accumulator, input }] of this.#partial.states.entries()) {
      if (range) this.#states[at].prefetch(...range);
      accumulator.add(scope, this.#states[at].all, groups, [inputs[this.#inputs.indexOf(input)]]);
    }
  };

  /** They pay once there are many rows and most repeat a group, unless they take room that groups need. */
  #partitionsFor(inputs: readonly Vector[], budget: number): GroupPartitions | undefined {
    const types = inputs.map(({ type }) => type);
    const rowBytes = GroupPartitions.rowBytes(types);
    const isSettled = this.rows >= Math.max(WAITING.after, 2 * this.size) && this.bytes < budget / 2;
    if (!rowBytes || !isSettled || this.size * this.#stateBytes <= CACHED_STATE_BYTES) return undefined;
    const rows = Math.min(WAITING.rows, (budget * WAITING.share) / rowBytes);
    return new GroupPartitions(this.#scope.arena, this.#scope.owner, types, rows, this.#accumulate);
  }
}
