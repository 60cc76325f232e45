// Looking keys up in a table that does not fit. The table and the task's keys are split into the same parts.
// Each part is resolved by itself, in the keys' order, so replaying the rows finds every answer at the
// head of its part. That costs one more pass over the keys, however many parts there are.

import {
  clamp,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  KiB,
  type Scope,
  UINT32,
  usageError,
  type Vector,
  withScalars,
} from "@millrace/core";
import { concat, elementsOf, gather, hashValues, repeat, sequence, take } from "@millrace/kernels";
import { type Finder, keysFor, type Match, ResidentTable, type TableUse, valueTypes } from "@millrace/ops";
import { PartitionWriter } from "../../exchange/exchange.ts";
import { placeByNumber } from "../../exchange/group-by-number.ts";
import { RunCursor } from "../../exchange/run-cursor.ts";
import { MOST_BLOCK_BYTES, type Run, readRun, removeRuns, SpillWriter } from "../../exchange/runs.ts";
import type { TableLocations } from "../../runtime/loaded-workflow.ts";
import { readTable } from "../../table/saved-table.ts";
import type { TaskContext } from "../context.ts";
import type { KeyBatch } from "./semi-join.ts";
import { type TableParts, tablePartsFor } from "./table-parts.ts";

const MOST_PARTS = 4096;
const LEAST_ANSWER_BLOCK_BYTES = 16 * KiB;

/** A lookup, and whether its job has a plugin, which might not give the same keys twice. */
export interface PartedUse extends TableUse {
  readonly checksKeys: boolean;
}

const numbersOf = (vector: Vector): Int32Array => (vector as FixedVector<Int32Array>).values;

export class SpilledLookup {
  readonly #context: TaskContext;
  readonly #use: PartedUse;
  readonly #parts: TableParts;
  readonly #answers: readonly Run[];
  #cursors: RunCursor[] = [];
  #current: Match | undefined;

  constructor(context: TaskContext, use: PartedUse, parts: TableParts, answers: readonly Run[]) {
    this.#parts = parts;
    this.#context = context;
    this.#use = use;
    this.#answers = answers;
  }

  readonly find: Finder = () => this.#current!;

  /** Fetches the answers for the next batch of keys, then runs the step, which gets them from `find`. */
  async answer(
    scope: Scope,
    vector: Vector,
    run: (inputs: readonly Vector[]) => readonly Vector[],
  ): Promise<readonly Vector[]> {
    const keys = elementsOf(scope, vector);
    const held = keysFor(scope, this.#use, keys);
    const positions = this.#parts.ofKeys(scope, held);
    const starts = placeByNumber(scope, positions, this.#answers.length);
    const pieces: (readonly Vector[])[] = [answerTypes(this.#use).map((type) => repeat(scope, type, null, 0))];
    const tooFew = this.#use.checksKeys ? changedKeys : undefined;
    for (const [part, cursor] of this.#cursors.entries())
      pieces.push(...(await cursor.take(scope, starts[part + 1] - starts[part], tooFew)));
    const [rows, ...values] = pieces[0].map((_, at) =>
      take(
        scope,
        concat(
          scope,
          pieces.map((piece) => piece[at]),
        ),
        positions,
      ),
    );
    if (this.#use.checksKeys) checkHashes(scope, held, values.pop()!);
    this.#current = { rows: numbersOf(rows), values };
    return run([withScalars(vector, keys)]);
  }

  checkpoint(): () => void {
    const rewinds = this.#cursors.map((cursor) => cursor.checkpoint());
    return () => {
      for (const rewind of rewinds) rewind();
    };
  }

  async rewind(): Promise<void> {
    await this.#close();
    this.#cursors = await RunCursor.openAll(this.#context, this.#answers, answerTypes(this.#use));
  }

  async remove(): Promise<void> {
    await this.#close();
    await removeRuns(this.#context, this.#answers);
  }

  async #close(): Promise<void> {
    for (const cursor of this.#cursors.splice(0)) await cursor.close();
  }
}

/** The key's row in the table, its values, and perhaps its hash. */
const answerTypes = (use: PartedUse) => [INT32, ...valueTypes(use), ...(use.checksKeys ? [UINT32] : [])];

const changedKeys = () =>
  usageError(
    "A plugin's step gave other keys when it was run again on the same rows, as it is where a table does not fit in memory. Derive any randomness from the row's values.",
  );

function checkHashes(scope: Scope, keys: FlatVector, answered: Vector): void {
  const { values } = answered as FixedVector<Uint32Array>;
  if (hashValues(scope, keys).some((hash, row) => hash !== values[row])) throw changedKeys();
}

async function splitTable(
  context: TaskContext,
  use: TableUse,
  locations: TableLocations,
  parts: TableParts,
  budget: number,
): Promise<Run[]> {
  await using writer = await PartitionWriter.open(context, parts.count, () => budget);
  using scope = context.arena.open("splitting a table");
  for await (const { columns, rows, ordinal } of readTable(context.scanner, use, locations)) {
    const keys = elementsOf(scope, columns[0]);
    await writer.append(parts.ofRows(scope, keys, columns.slice(1)), [
      fixedVector(INT32, sequence(scope, rows, ordinal)),
      keys,
      ...columns.slice(1),
    ]);
    scope.reset();
  }
  return await writer.finish();
}

async function splitKeys(
  context: TaskContext,
  batches: AsyncIterable<KeyBatch>,
  parts: TableParts,
  budget: number,
): Promise<Run[]> {
  await using writer = await PartitionWriter.open(context, parts.count, () => budget);
  for await (const { scope, keys } of batches) await writer.append(parts.ofKeys(scope, keys), [keys]);
  return await writer.finish();
}

async function resolvePart(
  context: TaskContext,
  use: PartedUse,
  entries: Run,
  keys: Run,
  write: (answers: readonly Vector[]) => Promise<void>,
): Promise<void> {
  const keyType = use.table.fields[0].type;
  using table = new ResidentTable(context.arena, use, (1.05 * entries.rows) / use.table.rows);
  using held = context.arena.open("part of a table");
  using scope = held.fork();
  // Each entry's row in the whole table, after a first slot that answers "not found".
  const rowOf = held.allocate(Int32Array, entries.rows + 1).fill(-1);
  for await (const { columns } of readRun(context, entries, [INT32, keyType, ...valueTypes(use)])) {
    rowOf.set(numbersOf(columns[0]), table.rows + 1);
    table.append(scope, columns.slice(1));
    scope.reset();
  }
  for await (const { columns } of readRun(context, keys, [keyType])) {
    const { rows, values } = table.find(scope, columns[0] as FlatVector);
    const hashes = use.checksKeys ? [fixedVector(UINT32, hashValues(scope, columns[0] as FlatVector))] : [];
    await write([fixedVector(INT32, gather(scope, rowOf.subarray(1), rows)), ...values, ...hashes]);
    scope.reset();
  }
}

export interface PartsMemory {
  /** About how much of the table to hold at a time. */
  readonly tableBytes: number;
  /** About how much of the answers to hold, while they are read back. */
  readonly replayBytes: number;
}

/** Resolves every key of `batches`. */
export async function resolveByParts(
  context: TaskContext,
  use: PartedUse,
  locations: TableLocations,
  batches: AsyncIterable<KeyBatch>,
  { tableBytes, replayBytes }: PartsMemory,
): Promise<SpilledLookup> {
  const count = Math.min(MOST_PARTS, Math.ceil((1.5 * ResidentTable.bytesFor(use) + 4 * use.table.rows) / tableBytes));
  const parts = tablePartsFor(use, count);
  const entries = await splitTable(context, use, locations, parts, tableBytes);
  const keys = await splitKeys(context, batches, parts, tableBytes);
  await using writer = await SpillWriter.open(context);
  // Each column of each block has a cost, so wide answers need large ones.
  const blockBytes = clamp(replayBytes / count, LEAST_ANSWER_BLOCK_BYTES, MOST_BLOCK_BYTES);
  for (let part = 0; part < count; part++) {
    const write = (answers: readonly Vector[]) => writer.append(part, answers, blockBytes);
    if (keys[part].rows > 0) await resolvePart(context, use, entries[part], keys[part], write);
  }
  await removeRuns(context, [...entries, ...keys]);
  return new SpilledLookup(context, use, parts, await writer.finish(count));
}
