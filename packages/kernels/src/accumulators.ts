// The contract of the aggregates that have a state of fixed width, and the ways to feed one.
import { BINARY, type BytesVector, bytesVector, type FixedVector, KiB, type Scope, type Vector } from "@millrace/core";
import { concat } from "./concat.ts";
import { evenOffsets, flatten, sequence, slice } from "./rows.ts";
import { address, CACHE_LINE, kernelsOf, storageCode, toCacheLine } from "./runtime.ts";

/**
 * Keeps a state for each group, side by side in an array of the scope's arena. Zeros are the empty state. The bytes
 * of a state depend only on which values it has seen: not on their order, nor on how partial states were merged.
 */
export interface GroupAccumulator {
  readonly stateBytes: number;
  /** `groups[row]` is the number of the row's state, or -1 to pass the row over. Missing values are skipped. */
  add(scope: Scope, states: Uint8Array, groups: Int32Array, inputs: readonly Vector[]): void;
  /** The states in the compact form that is spilled and saved. It overwrites them, and points into their array. */
  pack(scope: Scope, states: Uint8Array): BytesVector;
  /** Adds packed states. `states` starts at group `first`, and rows of groups outside it are passed over. */
  merge(scope: Scope, states: Uint8Array, groups: Int32Array, packed: BytesVector, first: number): void;
}

/** An accumulator's states for a growing number of groups. They start at a cache line, so that few straddle two. */
export class GroupStates {
  all: Uint8Array;
  readonly #scope: Scope;
  readonly #stateBytes: number;
  #block: Uint8Array;

  constructor(scope: Scope, { stateBytes }: GroupAccumulator) {
    this.#scope = scope;
    this.#stateBytes = stateBytes;
    this.all = this.#block = scope.allocate(Uint8Array, 0);
  }

  /** Makes `all` this many groups. If they must move, it is to a block for `room`. */
  reserve(groups: number, room = groups): void {
    const [known, bytes] = [this.all.length, groups * this.#stateBytes];
    if (bytes <= known) return;
    if (bytes + CACHE_LINE > this.#block.length) this.makeRoom(room);
    this.all = this.#firstBytes(bytes).fill(0, known);
  }

  /** Allocates for this many groups, so that `reserve` need not. The new memory is left untouched. */
  makeRoom(groups: number): void {
    const [earlier, bytes] = [this.#block, groups * this.#stateBytes + CACHE_LINE];
    if (bytes <= earlier.length) return;
    this.#block = this.#scope.allocate(Uint8Array, bytes);
    this.#block.set(this.all, toCacheLine(this.#block));
    this.all = this.#firstBytes(this.all.length);
    this.#scope.free(earlier);
  }

  /** Readies the states of groups `start` up to `end` for many rows in no order. */
  prefetch(start: number, end: number): void {
    const { byteOffset, length } = this.all.subarray(start * this.#stateBytes, end * this.#stateBytes);
    kernelsOf(this.#scope).prefetch(byteOffset, length);
  }

  #firstBytes(bytes: number): Uint8Array {
    const start = toCacheLine(this.#block);
    return this.#block.subarray(start, start + bytes);
  }
}

/** Makes columns of states, with a row for each. */
export type StateReader = (scope: Scope, states: Uint8Array) => readonly Vector[];

/** Few enough for the processor's cache, and for any memory limit. */
const STEP_BYTES = 512 * KiB;

/** Calls `compute` with the empty states of a few groups at a time, and joins the columns that it returns. */
export function inStateSteps(
  owner: Scope,
  { stateBytes }: GroupAccumulator,
  groupCount: number,
  compute: (scope: Scope, states: Uint8Array, start: number, end: number) => readonly Vector[],
): Vector[] {
  using held = owner.fork();
  using scope = owner.fork();
  const step = Math.ceil(STEP_BYTES / stateBytes);
  const steps: Vector[][] = [];
  for (let start = 0; start === 0 || start < groupCount; start += step) {
    const end = Math.min(groupCount, start + step);
    const columns = compute(scope, scope.zeros(Uint8Array, (end - start) * stateBytes), start, end);
    if (groupCount <= step) return columns.map((column) => concat(owner, [column]));
    steps.push(columns.map((column) => concat(held, [column])));
    scope.reset();
  }
  return steps[0].map((_, at) =>
    concat(
      owner,
      steps.map((columns) => columns[at]),
    ),
  );
}

/** The number of each row's group, where group `i` is rows `bounds[i]` up to `bounds[i + 1]`. */
export function groupNumbers(scope: Scope, bounds: Int32Array): Int32Array {
  const numbers = scope.allocate(Int32Array, bounds[bounds.length - 1] - bounds[0]);
  kernelsOf(scope).numberGroups(address(scope, bounds), bounds.length - 1, numbers.byteOffset);
  return numbers;
}

/** Accumulates rows that lie in groups, and reads each group's state. */
export const accumulateSorted = (
  owner: Scope,
  accumulator: GroupAccumulator,
  values: Vector,
  bounds: Int32Array,
  read: StateReader,
): Vector[] =>
  inStateSteps(owner, accumulator, bounds.length - 1, (scope, states, start, end) => {
    const groups = groupNumbers(scope, bounds.subarray(start, end + 1));
    accumulator.add(scope, states, groups, [slice(scope, values, bounds[start], bounds[end])]);
    return read(scope, states);
  });

/** Merges packed states by their group numbers, which are in any order, and reads each group's state. */
export const mergePacked = (
  owner: Scope,
  accumulator: GroupAccumulator,
  packed: BytesVector,
  groups: Int32Array,
  groupCount: number,
  read: StateReader,
): Vector[] =>
  inStateSteps(owner, accumulator, groupCount, (scope, states, start) => {
    accumulator.merge(scope, states, groups, packed, start);
    return read(scope, states);
  });

/** Reads packed states, each by itself. */
export const readPacked = (
  owner: Scope,
  accumulator: GroupAccumulator,
  packed: BytesVector,
  read: StateReader,
): Vector[] =>
  inStateSteps(owner, accumulator, packed.length, (scope, states, start, end) => {
    const part = slice(scope, packed, start, end) as BytesVector;
    accumulator.merge(scope, states, sequence(scope, end - start), part, 0);
    return read(scope, states);
  });

/** The kernels of an accumulator over one column of numbers. */
interface AccumulatorKernels {
  readonly add: "addRanges" | "addIntegers";
  readonly merge: "mergeRanges" | "mergeIntegers";
}

/** An accumulator whose states are packed as they are. */
export const plainAccumulator = (stateBytes: number, { add, merge }: AccumulatorKernels): GroupAccumulator => ({
  stateBytes,
  add(scope, states, groups, [input]) {
    const { values, valid } = flatten(scope, input) as FixedVector;
    const column = [address(scope, values), storageCode(values), address(scope, valid)] as const;
    kernelsOf(scope)[add](...column, address(scope, groups), groups.length, states.byteOffset);
  },
  pack: (scope, states) => packAsTheyAre(scope, states, stateBytes),
  merge(scope, states, groups, { offsets, bytes, length }, first) {
    const into = [first, states.length / stateBytes, states.byteOffset] as const;
    kernelsOf(scope)[merge](address(scope, bytes) + offsets[0], address(scope, groups), length, ...into);
  },
});

/** `pack` for states that have no shorter form. */
export function packAsTheyAre(scope: Scope, states: Uint8Array, stateBytes: number): BytesVector {
  return bytesVector(BINARY, evenOffsets(scope, states.length / stateBytes, stateBytes), states);
}
