import { type DataType, type FlatVector, KiB, type Scope, valueBytesIn } from "@millrace/core";
import { repeat, type Weighted, type WeightedConsumer } from "@millrace/kernels";
import { wordsFor } from "../link/channel.ts";
import type { Shader } from "../link/shader.ts";
import { ALIGNMENT, type Block } from "../pool.ts";
import type { Batch } from "../stream.ts";
import type { Resident, Workspace } from "../workspace.ts";
import { batchOf, type Piece, widthOf } from "./batch.ts";
import { COUNT, FIND, HEADER_WORDS, MOVE, RECORD_HEADER_WORDS, SETTLE, SLOT_WORDS } from "./hash-shaders.ts";
import { parseRecords } from "./records.ts";

/** Longer keys are left to the host: one thread walks a whole key, and drivers cut long loops short. */
const LONGEST_KEY_BYTES = KiB;
const SKIP_ROWS = 32;
/** Records are read from the device in larger stretches than they are passed on in. */
const READ_WORDS = 256 * KiB;
const PASS_WORDS = 64 * KiB;

export function hasLongKey(keys: FlatVector, { start, end }: Piece): boolean {
  if (keys.layout === "fixed") return false;
  const { offsets } = keys;
  for (let first = start; first < end; first += SKIP_ROWS) {
    const last = Math.min(first + SKIP_ROWS, end);
    if (offsets[last] - offsets[first] <= LONGEST_KEY_BYTES) continue;
    for (let row = first; row < last; row++) if (offsets[row + 1] - offsets[row] > LONGEST_KEY_BYTES) return true;
  }
  return false;
}

/** An amount of keys, and of words in their records. */
export interface Load {
  readonly keys: number;
  readonly words: number;
}

export const plus = (a: Load, b: Load): Load => ({ keys: a.keys + b.keys, words: a.words + b.words });
export const fitsIn = (load: Load, room: Load): boolean => load.keys <= room.keys && load.words <= room.words;
export const scaled = ({ keys, words }: Load, scale: number): Load => ({
  keys: Math.floor(keys * scale),
  words: Math.floor(words * scale),
});

/** The most that these rows can add to a table. */
export function loadOf(keys: FlatVector, piece: Piece): Load {
  const rows = piece.end - piece.start;
  const padding = keys.layout === "bytes" ? 3 * rows : 0;
  return {
    keys: rows,
    words: rows * RECORD_HEADER_WORDS + wordsFor(valueBytesIn(keys, piece.start, piece.end) + padding),
  };
}

const slotsFor = (keys: number): number => Math.ceil(1.5 * keys) + 1;
const slotBytesFor = (keys: number): number =>
  Math.ceil((4 * (HEADER_WORDS + SLOT_WORDS * slotsFor(keys))) / ALIGNMENT) * ALIGNMENT;
/** WebGPU binds nothing that is empty, so there is always a word for records. */
export const tableBytesFor = ({ keys, words }: Load): number => slotBytesFor(keys) + 4 * (words + 1);

/** A part of all keys: those whose hashes have these bits under the mask. */
export interface Shard {
  readonly shard: number;
  readonly shardMask: number;
}

const ALL_KEYS: Shard = { shard: 0, shardMask: 0 };

export const halvesOf = ({ shard, shardMask }: Shard): Shard[] =>
  [shard, shard + shardMask + 1].map((half) => ({ shard: half, shardMask: 2 * shardMask + 1 }));

/** Keys on their way to one table, or to each shard of one. */
export const keyBatch = (keys: Weighted, piece: Piece): Batch<"width"> =>
  batchOf(keys, piece, { width: widthOf(keys.values) });

/** A total weight for each key, in a block of `tableBytesFor(capacity)`. */
export class HashTable implements Disposable {
  readonly capacity: Load;
  readonly shard: Shard;
  /** An upper bound, since asking the device means waiting for it. `measure` makes it exact. */
  load: Load = { keys: 0, words: 0 };
  readonly #workspace: Workspace;
  readonly #owner: Resident;
  readonly #block: Disposable;
  readonly #parts: readonly [table: Block, records: Block];
  readonly #parameters: Shard & { readonly slots: number };

  constructor(workspace: Workspace, owner: Resident, capacity: Load, block: Block & Disposable, shard = ALL_KEYS) {
    const { buffer, offset } = block;
    const size = slotBytesFor(capacity.keys);
    this.capacity = capacity;
    this.#workspace = workspace;
    this.#owner = owner;
    this.#block = block;
    this.#parts = [
      { buffer, offset, size },
      { buffer, offset: offset + size, size: block.size - size },
    ];
    this.shard = shard;
    this.#parameters = { ...shard, slots: slotsFor(capacity.keys) };
    workspace.stream.clear(this.#parts[0]);
    workspace.touch(owner);
  }

  /** Returns the weight of missing keys. */
  async measure(): Promise<number> {
    const [keys, words, missing] = await this.#workspace.stream.read(this.#parts[0], 0, new Uint32Array(HEADER_WORDS));
    this.load = { keys, words };
    return missing;
  }

  /** There must be room for `load`, the most that the batch can add. */
  add(batch: Batch<"width">, load: Load): Promise<void> {
    this.load = plus(this.load, load);
    this.#workspace.touch(this.#owner);
    const parameters = { ...batch.parameters, ...this.#parameters };
    return this.#workspace.stream.run(COUNT, this.#parts, { ...batch, parameters });
  }

  /** Copies in the keys of its shard from another table. This one must be empty, and have room for all of that one. */
  async fillFrom(old: HashTable): Promise<void> {
    await old.runOverSlots(MOVE, this.#parts, this.#parameters);
    this.load = old.load;
  }

  /** Runs a shader, whose last blocks are this table's, with a row for each slot. */
  runOverSlots<Parameter extends string>(
    shader: Shader<Parameter>,
    blocks: readonly Block[],
    parameters: Readonly<Record<NoInfer<Parameter>, number>>,
  ): Promise<void> {
    const batch = { rows: this.#parameters.slots, arrays: [], parameters };
    return this.#workspace.stream.run(shader, [...blocks, ...this.#parts], batch);
  }

  /** Writes each key's weight less one into `found`, from `firstRow`. A later table looks only for those still unknown. */
  find(batch: Batch<"width">, found: Block, firstRow: number, isFirst: boolean): Promise<void> {
    this.#workspace.touch(this.#owner);
    const parameters = { ...batch.parameters, ...this.#parameters, firstRow, isFirst: Number(isFirst) };
    return this.#workspace.stream.run(FIND, [found, ...this.#parts], { ...batch, parameters });
  }

  /** Passes every key on with its weight, a stretch of records at a time. */
  async drain(scope: Scope, type: DataType, consume: WeightedConsumer, isFinal: boolean): Promise<void> {
    const { stream } = this.#workspace;
    await this.runOverSlots(SETTLE, [], this.#parameters);
    const missing = await this.measure();
    if (missing > 0) {
      const values = repeat(scope, type, null, 1) as FlatVector;
      await consume(scope, { values, weights: scope.allocate(Uint32Array, 1).fill(missing) });
    }
    const { words } = this.load;
    const buffer = scope.allocate(Uint32Array, Math.min(READ_WORDS, words));
    for (let done = 0; done < words; ) {
      let stretch = await stream.read(this.#parts[1], done, buffer.subarray(0, words - done));
      do {
        using temporary = scope.fork();
        const records = parseRecords(temporary, type, stretch.subarray(0, PASS_WORDS));
        if (records.used === 0) throw this.#workspace.fail("it returned a table that makes no sense");
        await consume(temporary, { ...records, isFinal });
        done += records.used;
        stretch = stretch.subarray(records.used);
        // A shorter rest may be part of a record, and is read again.
      } while (stretch.length >= RECORD_HEADER_WORDS + wordsFor(LONGEST_KEY_BYTES));
    }
  }

  [Symbol.dispose](): void {
    this.#block[Symbol.dispose]();
  }
}
