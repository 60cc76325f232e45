// An exchange handles each column of each block by itself, and a wide row has few rows to a block. So the fixed-width
// columns that are only carried along go through it as one column of records, which is moved with one copy a row.
import {
  type Arena,
  arrayTypeOf,
  BINARY,
  type BytesVector,
  type DataType,
  type FixedVector,
  type Scope,
  type Vector,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { flatten, packRecords, recordBytesOf, slice, unpackRecords } from "@millrace/kernels";
import { batchSizes } from "../runtime/task-memory.ts";
import type { Exchange } from "./exchange.ts";
import type { RunLayout } from "./merge.ts";

/** Fewer are moved faster as they are, and take less scratch. A merge of ranges handles each block more often. */
const LEAST_PACKED_COLUMNS = { range: 24, number: 128 };
/** The pages of hundreds of columns may leave little of the arena for a piece and its copies. */
const FREE_SHARE = 1 / 16;

/** How rows of some layout travel through an exchange. */
export class RowPacking {
  /** That of the packed rows: the columns that stay as they are, and then the records. */
  readonly layout: RunLayout;
  /** Positions among the rows' own columns. */
  readonly #plain: readonly number[];
  readonly #packed: readonly number[];
  readonly #packedTypes: readonly DataType[];

  constructor({ types, keys, rangeKeys }: RunLayout, by: Exchange["by"]) {
    const keyColumns = new Set(keys.map(({ column }) => column));
    const carried = [...types.keys()].filter((at) => arrayTypeOf(types[at]) && !keyColumns.has(at));
    const packed = new Set(carried.length >= LEAST_PACKED_COLUMNS[by] ? carried : []);
    this.#packed = [...packed];
    this.#packedTypes = this.#packed.map((at) => types[at]);
    this.#plain = [...types.keys()].filter((at) => !packed.has(at));
    this.layout = {
      types: [...this.#plain.map((at) => types[at]), ...(packed.size > 0 ? [BINARY] : [])],
      keys: keys.map((key) => ({ ...key, column: this.#plain.indexOf(key.column) })),
      rangeKeys,
    };
  }

  /** The rows in pieces, each of which lasts until the next. */
  *pack(
    owner: Scope,
    columns: readonly Vector[],
  ): Generator<{ start: number; end: number; columns: readonly Vector[] }> {
    const [{ length }] = columns;
    if (this.#packed.length === 0) return yield { start: 0, end: length, columns };
    using scope = owner.fork();
    const { capacity, freeBytes } = scope.arena;
    const stepBytes = Math.min(batchSizes(capacity).sortedBytes, freeBytes * FREE_SHARE);
    const step = Math.ceil(stepBytes / recordBytesOf(this.#packedTypes));
    for (let start = 0; start < length; start += step) {
      const end = Math.min(length, start + step);
      const part = (at: number) => slice(scope, columns[at], start, end);
      const fields = this.#packed.map((at) => flatten(scope, part(at)) as FixedVector);
      yield { start, end, columns: [...this.#plain.map(part), packRecords(scope, fields)] };
      scope.reset();
    }
  }

  async *unpack(arena: Arena, batches: AsyncIterable<Batch>): AsyncGenerator<Batch, void, undefined> {
    if (this.#packed.length === 0) return yield* batches;
    using scope = arena.open("unpacking rows");
    for await (const { rows, columns: given } of batches) {
      const fields = unpackRecords(scope, given.at(-1) as BytesVector, this.#packedTypes);
      const columns = new Array<Vector>(this.#plain.length + fields.length);
      for (const [at, column] of this.#plain.entries()) columns[column] = given[at];
      for (const [at, column] of this.#packed.entries()) columns[column] = fields[at];
      yield { rows, columns };
      scope.reset();
    }
  }
}
