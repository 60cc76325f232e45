import { type DataType, KiB, MillraceError, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { slice } from "@millrace/kernels";
import type { ByteRange, ObjectInfo, ObjectReader, ObjectWriter } from "@millrace/storage";
import type { TaskContext } from "../runtime/task.ts";
import { decodeBlock, encodeBlock } from "./blocks.ts";

export const BLOCK_BYTES = 64 * KiB;

export type SpillContext = Pick<TaskContext, "store" | "arena" | "tuning" | "newUri" | "addSpilled">;
export type Batches = AsyncIterable<Batch> | Iterable<Batch>;

/** Some rows in scratch, as blocks. Several runs may share an object. */
export interface Run {
  readonly object: ObjectInfo;
  readonly ranges: readonly ByteRange[];
  readonly rows: number;
  /** The size of its largest block, which long values take far past the usual. */
  readonly blockBytes?: number;
}

/** How many of these rows make about `bytes`. */
export const rowsPerBytes = (columns: readonly Vector[], bytes: number): number =>
  Math.max(1, Math.floor((bytes * columns[0].length) / Math.max(1, sumOf(columns, vectorBytes))));

/** Writes numbered runs, in any interleaving, to one new object. */
export class SpillWriter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #writer: ObjectWriter;
  readonly #scope: Scope;
  readonly #runs: { ranges: { offset: number; length: number }[]; rows: number; blockBytes: number }[] = [];
  #position = 0;

  static async open(context: SpillContext): Promise<SpillWriter> {
    return new SpillWriter(context, await context.store.create(context.newUri()));
  }

  private constructor(context: SpillContext, writer: ObjectWriter) {
    this.#context = context;
    this.#writer = writer;
    this.#scope = context.arena.open("spilling");
  }

  /** The bytes written so far. */
  get position(): number {
    return this.#position;
  }

  async append(index: number, columns: readonly Vector[], blockBytes = BLOCK_BYTES): Promise<void> {
    const rows = columns[0].length;
    const step = Math.ceil(rows / Math.max(1, Math.round(rows / rowsPerBytes(columns, blockBytes))));
    for (let start = 0; start < rows; start += step) {
      await this.appendBlock(
        index,
        columns.map((column) => slice(this.#scope, column, start, Math.min(rows, start + step))),
      );
    }
  }

  async appendBlock(index: number, columns: readonly Vector[]): Promise<void> {
    this.#runs[index] ??= { ranges: [], rows: 0, blockBytes: 0 };
    const run = this.#runs[index];
    const pieces = encodeBlock(this.#scope, columns);
    const size = sumOf(pieces, (piece) => piece.length);
    await this.#writer.write(pieces);
    const last = run.ranges.at(-1);
    if (last && last.offset + last.length === this.#position) last.length += size;
    else run.ranges.push({ offset: this.#position, length: size });
    run.blockBytes = Math.max(run.blockBytes, size);
    run.rows += columns[0].length;
    this.#position += size;
    this.#scope.reset();
  }

  /** Commits the object, and returns runs 0 to `count - 1`. */
  async finish(count: number): Promise<Run[]> {
    const object = await this.#writer.commit();
    this.#context.addSpilled(object.size);
    return Array.from({ length: count }, (_, index) => ({ object, ...(this.#runs[index] ?? { ranges: [], rows: 0 }) }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#scope[Symbol.dispose]();
    await this.#writer.abort();
  }
}

export async function writeRun(context: SpillContext, batches: Batches): Promise<Run> {
  await using writer = await SpillWriter.open(context);
  for await (const { columns } of batches) await writer.append(0, columns);
  return (await writer.finish(1))[0];
}

/** A run's blocks, through a reader of its object. */
export async function* readBlocks(
  owner: Scope,
  reader: ObjectReader,
  run: Run,
  types: readonly DataType[],
): AsyncGenerator<Batch, void, undefined> {
  using scope = owner.fork();
  for (const { offset, length } of run.ranges) {
    const end = offset + length;
    let header = scope.allocate(Uint8Array, 4);
    await reader.read(header, offset);
    for (let position = offset; position < end; ) {
      const size = new Int32Array(header.buffer, header.byteOffset, 1)[0];
      if (!(size > 4 && size <= end - position))
        throw new MillraceError(
          "storage",
          `The scratch file ${run.object.uri} is damaged. Remove it, and run the job again.`,
        );
      scope.reset();
      // Each read runs on into the size of the next block.
      const block = scope.allocate(Uint8Array, Math.min(size + 4, end - position));
      await reader.read(block.subarray(4), position + 4);
      yield decodeBlock(block, types);
      header = block.subarray(size);
      position += size;
    }
  }
}

export async function* readRun(
  context: SpillContext,
  run: Run,
  types: readonly DataType[],
): AsyncGenerator<Batch, void, undefined> {
  using scope = context.arena.open("reading spilled rows");
  const reader = await context.store.open(run.object);
  try {
    reader.expect?.(run.ranges);
    yield* readBlocks(scope, reader, run, types);
  } finally {
    await reader.close();
  }
}

/** Removes the runs' objects, and so any other runs in them. */
export async function removeRuns({ store }: SpillContext, runs: readonly Run[]): Promise<void> {
  for (const uri of new Set(runs.map(({ object }) => object.uri))) await store.remove(uri);
}
