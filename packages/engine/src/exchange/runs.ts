// A run is a sequence of blocks in scratch, each followed by a checksum of its bytes.

import {
  bytesOf,
  clamp,
  DamagedScratchError,
  type DataType,
  KiB,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { checksumOf, slice } from "@millrace/kernels";
import type { ByteRange, ObjectInfo, ObjectReader, ObjectWriter } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import { Block, narrowedBlock } from "./blocks.ts";

/** Small enough that a merge can hold one of each of many runs. */
export const BLOCK_BYTES = 64 * KiB;
export const MOST_BLOCK_BYTES = 8 * BLOCK_BYTES;
/** A run was sorted in memory, so a merge in as much can hold a few blocks each of dozens like it. */
export const blockBytesOfRun = (runBytes: number): number => clamp(runBytes / 512, BLOCK_BYTES, MOST_BLOCK_BYTES);
/** The checksum is padded, so that every block starts at a multiple of 8. */
const CHECKSUM_BYTES = 8;
/** Packed indices are spelt out this many at a time. */
const UNPACKED_ROWS = 64 * KiB;

export type SpillContext = Pick<TaskResources, "store" | "arena" | "tuning" | "newUri" | "addSpilled">;
export type ReadContext = Pick<TaskResources, "store" | "arena">;
export type Batches = AsyncIterable<Batch> | Iterable<Batch>;

/** Some rows in scratch, as blocks. Several runs may share an object. */
export interface Run {
  readonly object: ObjectInfo;
  readonly ranges: readonly ByteRange[];
  readonly rows: number;
  /** The rows that its blocks have before its own first. They may also have more after its last. */
  readonly skip?: number;
  /** The size of its blocks once they are read. A part that was cut from a run has that of the whole. */
  readonly bytes: number;
  /** That of its largest block, which long values take far past the usual. */
  readonly blockBytes: number;
}

/** How many of these rows make about `bytes`. */
export const rowsPerBytes = (columns: readonly Vector[], bytes: number): number =>
  Math.max(1, Math.floor((bytes * columns[0].length) / Math.max(1, sumOf(columns, vectorBytes))));

interface GrowingRun {
  readonly ranges: { offset: number; length: number }[];
  rows: number;
  bytes: number;
  blockBytes: number;
}

const emptyRun = (): GrowingRun => ({ ranges: [], rows: 0, bytes: 0, blockBytes: 0 });

/** Writes numbered runs, in any interleaving, to one new object. */
export class SpillWriter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #writer: ObjectWriter;
  readonly #scope: Scope;
  readonly #runs: GrowingRun[] = [];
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
      await this.#appendBlock(
        index,
        columns.map((column) => slice(this.#scope, column, start, Math.min(rows, start + step))),
      );
    }
  }

  /** Commits the object, and returns runs 0 to `count - 1`. */
  async finish(count: number): Promise<Run[]> {
    const object = await this.#writer.commit();
    this.#context.addSpilled(object.size);
    return Array.from({ length: count }, (_, index) => ({
      object,
      ...(this.#runs[index] ?? emptyRun()),
    }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#scope[Symbol.dispose]();
    await this.#writer.abort();
  }

  async #appendBlock(index: number, columns: readonly Vector[]): Promise<void> {
    this.#runs[index] ??= emptyRun();
    const run = this.#runs[index];
    const { pieces, savedBytes } = narrowedBlock(this.#scope, columns);
    pieces.push(bytesOf(Uint32Array.of(checksumOf(this.#scope, pieces), 0)));
    const size = sumOf(pieces, (piece) => piece.length);
    await this.#writer.write(pieces);
    const last = run.ranges.at(-1);
    if (last && last.offset + last.length === this.#position) last.length += size;
    else run.ranges.push({ offset: this.#position, length: size });
    run.bytes += size + savedBytes;
    run.blockBytes = Math.max(run.blockBytes, size + savedBytes);
    run.rows += columns[0].length;
    this.#position += size;
    this.#scope.reset();
  }
}

export async function writeRun(context: SpillContext, batches: Batches): Promise<Run> {
  await using writer = await SpillWriter.open(context);
  for await (const { columns } of batches) await writer.append(0, columns);
  return (await writer.finish(1))[0];
}

/** Where a block starts: in which of its run's ranges, and how far into it. */
export interface BlockPosition {
  readonly range: number;
  readonly offset: number;
}

/** Reads a run's blocks, and checks each. A block lasts until the next is read. */
export class BlockReader implements Disposable {
  readonly #scope: Scope;
  readonly #reader: ObjectReader;
  readonly #run: Run;
  readonly #types: readonly DataType[];
  #position: BlockPosition = { range: 0, offset: 0 };
  /** Each read runs on into the size of the next block. */
  #nextSize: number | undefined;

  constructor(owner: Scope, reader: ObjectReader, run: Run, types: readonly DataType[]) {
    this.#scope = owner.fork();
    this.#reader = reader;
    this.#run = run;
    this.#types = types;
  }

  /** That of the next block. */
  get position(): BlockPosition {
    return this.#position;
  }

  seek(position: BlockPosition): void {
    this.#position = position;
    this.#nextSize = undefined;
  }

  async next(): Promise<Block | undefined> {
    const { range, offset } = this.#position;
    if (range === this.#run.ranges.length) return undefined;
    const [start, left] = [this.#run.ranges[range].offset + offset, this.#run.ranges[range].length - offset];
    const wordAt = (bytes: Uint8Array, at: number) => new Uint32Array(bytes.buffer, bytes.byteOffset + at, 1)[0];
    this.#scope.reset();
    const size = this.#nextSize ?? wordAt(await this.#read(start, 4), 0);
    const stored = size + CHECKSUM_BYTES;
    if (size % 8 !== 0 || size === 0 || stored > Math.min(left, this.#run.blockBytes)) throw this.#damage();
    const bytes = await this.#read(start, Math.min(stored + 4, left));
    if (checksumOf(this.#scope, [bytes.subarray(0, size)]) !== wordAt(bytes, size)) throw this.#damage();
    this.#nextSize = stored < left ? wordAt(bytes, stored) : undefined;
    this.#position = stored < left ? { range, offset: offset + stored } : { range: range + 1, offset: 0 };
    return new Block(this.#scope, bytes, this.#types);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  async #read(offset: number, length: number): Promise<Uint8Array> {
    const bytes = this.#scope.allocate(Uint8Array, length);
    await this.#reader.read(bytes, offset);
    return bytes;
  }

  #damage(): DamagedScratchError {
    return new DamagedScratchError(this.#run.object.uri);
  }
}

export async function* readRun(
  context: ReadContext,
  run: Run,
  types: readonly DataType[],
): AsyncGenerator<Batch, void, undefined> {
  if (run.rows === 0) return;
  using scope = context.arena.open("reading spilled rows");
  const reader = await context.store.open(run.object);
  try {
    reader.expect?.(run.ranges);
    using blocks = new BlockReader(scope, reader, run, types);
    let [skip, left] = [run.skip ?? 0, run.rows];
    for (let block = await blocks.next(); block; block = left > 0 ? await blocks.next() : undefined) {
      const step = block.isPacked ? UNPACKED_ROWS : block.rows;
      for (let start = skip; start < block.rows && left > 0; start += step) {
        const rows = Math.min(block.rows - start, step, left);
        yield { rows, columns: block.slice(scope, start, start + rows) };
        scope.reset();
        left -= rows;
      }
      skip = Math.max(0, skip - block.rows);
    }
  } finally {
    await reader.close();
  }
}

/** The rows of several runs, one after another. */
export async function* readRuns(
  context: ReadContext,
  runs: readonly Run[],
  types: readonly DataType[],
): AsyncGenerator<Batch, void, undefined> {
  for (const run of runs) yield* readRun(context, run, types);
}

export const runRows = (runs: readonly Run[]): number => sumOf(runs, ({ rows }) => rows);

export const runBytes = (runs: readonly Run[]): number => sumOf(runs, ({ bytes }) => bytes);

/** Removes the runs' objects, and so any other runs in them. */
export async function removeRuns({ store }: SpillContext, runs: readonly Run[]): Promise<void> {
  for (const uri of new Set(runs.map(({ object }) => object.uri))) await store.remove(uri);
}
