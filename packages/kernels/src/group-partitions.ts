import {
  type Arena,
  allocateFixed,
  arrayTypeOf,
  type DataType,
  type FixedVector,
  fixedVector,
  INT32,
  type Scope,
  sumOf,
  type Vector,
} from "@millrace/core";
import { flatten, slice } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

const PARTITION_BITS = 4;
const PARTITIONS = 2 ** PARTITION_BITS;

/** Adds rows to the states of their groups. They are likely to use most of the states in `range`, if it is given. */
export type AddRows = (
  scope: Scope,
  groups: Int32Array,
  inputs: readonly Vector[],
  range?: readonly [start: number, end: number],
) => void;

/**
 * Holds rows back, partitioned by their groups' numbers, and adds one partition at a time. States that are too many for
 * the processor's cache are then fetched once for several rows each. It is for fixed-width inputs, and accumulators to
 * which order does not matter.
 */
export class GroupPartitions implements Disposable {
  readonly #scope: Scope;
  readonly #add: AddRows;
  readonly #partitionRows: number;
  /** The groups, and then the inputs. Each partition has a range of their rows. */
  readonly #columns: FixedVector[];
  /** Where each partition's next row goes. */
  readonly #ends: Int32Array;
  /** The groups that each partition has, as of the latest rows. */
  #partitionGroups = 0;

  /** What each row that it can hold takes, if inputs of these types can be held. */
  static rowBytes(types: readonly DataType[]): number | undefined {
    return types.every(arrayTypeOf) ? 4 + sumOf(types, (type) => arrayTypeOf(type)!.BYTES_PER_ELEMENT + 1) : undefined;
  }

  constructor(arena: Arena, owner: string, types: readonly DataType[], rows: number, add: AddRows) {
    this.#scope = arena.open(owner);
    this.#add = add;
    // An odd number of cache lines, so that the partitions' ends do not compete for the same ones.
    this.#partitionRows = 16 * (Math.floor(rows / PARTITIONS / 16) | 1);
    this.#columns = [INT32, ...types].map((type) => allocateFixed(this.#scope, type, PARTITIONS * this.#partitionRows));
    this.#ends = this.#scope.allocate(Int32Array, PARTITIONS);
    for (let at = 0; at < PARTITIONS; at++) this.#ends[at] = at * this.#partitionRows;
  }

  get bytes(): number {
    return this.#scope.bytes;
  }

  /** Every group's number is below `groupCount`, and none is negative. */
  add(scope: Scope, groupCount: number, groups: Int32Array, inputs: readonly Vector[]): void {
    const kernels = kernelsOf(scope);
    const { length } = groups;
    const places = scope.allocate(Int32Array, length).byteOffset;
    const counts = scope.zeros(Int32Array, PARTITIONS);
    const shift = Math.max(0, 32 - Math.clz32(groupCount - 1) - PARTITION_BITS);
    this.#partitionGroups = 2 ** shift;
    kernels.shiftNarrow(address(scope, groups), length, shift, places);
    kernels.histogram(places, length, counts.byteOffset, PARTITIONS);
    // Rows that are skewed, or come in order, find their states in the cache as they are.
    if (Math.max(...counts) > Math.min(length / 2, this.#partitionRows)) {
      this.#add(scope, groups, inputs);
      return;
    }
    for (let at = 0; at < PARTITIONS; at++)
      if (this.#ends[at] + counts[at] > (at + 1) * this.#partitionRows) this.#drain(at);
    kernels.placeRows(places, length, this.#ends.byteOffset);
    for (const [at, column] of [fixedVector(INT32, groups), ...inputs].entries()) {
      const { values, valid } = flatten(scope, column) as FixedVector;
      const target = this.#columns[at].values.byteOffset;
      kernels.scatterValues(address(scope, values), values.BYTES_PER_ELEMENT, places, length, target);
      if (valid) kernels.scatterValues(address(scope, valid), 1, places, length, this.#validOf(at).byteOffset);
    }
  }

  /** Adds all the rows that it holds. */
  flush(): void {
    for (let at = 0; at < PARTITIONS; at++) this.#drain(at);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  /** Places that hold no row are valid, so a batch with nothing missing need not write to it. */
  #validOf(column: number): Uint8Array {
    const { type, values, valid } = this.#columns[column];
    if (!valid)
      this.#columns[column] = fixedVector(type, values, this.#scope.allocate(Uint8Array, values.length).fill(1));
    return this.#columns[column].valid!;
  }

  #drain(partition: number): void {
    using scope = this.#scope.fork();
    const start = partition * this.#partitionRows;
    const [groups, ...inputs] = this.#columns.map((column) => slice(scope, column, start, this.#ends[partition]));
    const range = [partition * this.#partitionGroups, (partition + 1) * this.#partitionGroups] as const;
    this.#add(scope, groups.values as Int32Array, inputs, groups.length > this.#partitionGroups ? range : undefined);
    for (const { valid } of inputs) valid?.fill(1);
    this.#ends[partition] = start;
  }
}
