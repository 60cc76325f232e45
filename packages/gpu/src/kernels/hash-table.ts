import {
  allocateFixed,
  arrayTypeOf,
  bytesOf,
  bytesVector,
  type DataType,
  type FlatVector,
  KiB,
  type Scope,
} from "@millrace/core";
import { repeat, type Weighted, type WeightedConsumer } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { wordsFor } from "../stream.ts";
import type { Resident, Workspace } from "../workspace.ts";
import { type Piece, uploadBatch, valueBytes } from "./batch.ts";
import { COUNT, FIND, HEADER_WORDS, RECORD, RECORD_HEADER_WORDS } from "./hash-shaders.ts";

/** Longer keys are left to the host: one thread walks a whole key, and drivers cut long loops short. */
const LONGEST_KEY_BYTES = KiB;
const READ_WORDS = 64 * KiB;

export function hasLongKey(keys: FlatVector, { start, end }: Piece): boolean {
  if (keys.layout === "fixed") return false;
  for (let row = start; row < end; row++)
    if (keys.offsets[row + 1] - keys.offsets[row] > LONGEST_KEY_BYTES) return true;
  return false;
}

/** An amount of keys, and of words in their records. */
export interface Load {
  readonly keys: number;
  readonly words: number;
}

/** The most that these rows can add to a table. */
export function loadOf(keys: FlatVector, piece: Piece): Load {
  const rows = piece.end - piece.start;
  const padding = keys.layout === "bytes" ? 3 * rows : 0;
  return { keys: rows, words: rows * RECORD_HEADER_WORDS + wordsFor(valueBytes(keys, piece) + padding) };
}

const slotsFor = (keys: number): number => 2 * keys + 1;
export const tableBytesFor = ({ keys, words }: Load): number => 4 * (HEADER_WORDS + slotsFor(keys) + words);

/** The whole records at the start of `words`, and how many words they take. */
function parseRecords(scope: Scope, type: DataType, words: Uint32Array): Weighted & { readonly used: number } {
  const weights = scope.allocate(Uint32Array, words.length >> 1);
  const offsets = scope.zeros(Int32Array, weights.length + 1);
  const [source, bytes] = [bytesOf(words), scope.allocate(Uint8Array, words.byteLength)];
  let [count, used, filled] = [0, 0, 0];
  while (used + RECORD_HEADER_WORDS <= words.length) {
    const [start, length] = [used + RECORD_HEADER_WORDS, words[used + 1]];
    if (start + wordsFor(length) > words.length) break;
    for (let at = 0; at < length; at++) bytes[filled++] = source[4 * start + at];
    weights[count++] = words[used];
    offsets[count] = filled;
    used = start + wordsFor(length);
  }
  const counted = { weights: weights.subarray(0, count), used };
  if (!arrayTypeOf(type)) return { ...counted, values: bytesVector(type, offsets.subarray(0, count + 1), bytes) };
  const values = allocateFixed(scope, type, count);
  bytesOf(values.values).set(bytes.subarray(0, filled));
  return { ...counted, values };
}

/** A total weight for each key, in one block of fixed size. */
export class HashTable implements Disposable {
  readonly capacity: Load;
  readonly #workspace: Workspace;
  readonly #owner: Resident;
  readonly #block: Block & Disposable;
  readonly #slots: number;
  /** An upper bound, since asking the device means waiting for it. */
  #load: Load = { keys: 0, words: 0 };

  static async create(workspace: Workspace, owner: Resident, capacity: Load): Promise<HashTable> {
    return new HashTable(workspace, owner, capacity, await workspace.allocate(tableBytesFor(capacity), owner));
  }

  private constructor(workspace: Workspace, owner: Resident, capacity: Load, block: Block & Disposable) {
    this.capacity = capacity;
    this.#workspace = workspace;
    this.#owner = owner;
    this.#block = block;
    this.#slots = slotsFor(capacity.keys);
    workspace.stream.clear(block, HEADER_WORDS + this.#slots);
    workspace.touch(owner);
  }

  async hasRoomFor({ keys, words }: Load): Promise<boolean> {
    const fits = () => this.#load.keys + keys <= this.capacity.keys && this.#load.words + words <= this.capacity.words;
    if (!fits()) this.#load = await this.#header();
    return fits();
  }

  /** There must be room for them. */
  async add(keys: Weighted, piece: Piece): Promise<void> {
    const workspace = this.#workspace;
    const added = loadOf(keys.values, piece);
    workspace.touch(this.#owner);
    using batch = await uploadBatch(workspace, keys, piece, this.#owner);
    using claims = await workspace.allocate(8 * added.keys, this.#owner);
    workspace.stream.clear(claims);
    const parameters = { ...batch.parameters, slots: this.#slots };
    for (const shader of [COUNT, RECORD])
      await workspace.stream.dispatch(shader, added.keys, [batch.block, this.#block, claims], parameters);
    this.#load = { keys: this.#load.keys + added.keys, words: this.#load.words + added.words };
  }

  /** Writes each key's weight less one into the piece's part of `found`. */
  async find(keys: FlatVector, piece: Piece, found: Int32Array): Promise<void> {
    const workspace = this.#workspace;
    const target = found.subarray(piece.start, piece.end);
    workspace.touch(this.#owner);
    using batch = await uploadBatch(workspace, { values: keys, weights: null }, piece, this.#owner);
    using results = await workspace.allocate(target.byteLength, this.#owner);
    const parameters = { ...batch.parameters, slots: this.#slots };
    await workspace.stream.dispatch(FIND, target.length, [batch.block, this.#block, results], parameters);
    await workspace.stream.read(results, 0, target);
  }

  /** Passes every key on with its weight, a stretch of records at a time. It resets `scope`. */
  async drain(scope: Scope, type: DataType, consume: WeightedConsumer): Promise<void> {
    const { words, missing } = await this.#header();
    if (missing > 0) {
      const values = repeat(scope, type, null, 1) as FlatVector;
      await consume(scope, { values, weights: scope.allocate(Uint32Array, 1).fill(missing) });
    }
    for (let done = 0; done < words; scope.reset()) {
      const stretch = scope.allocate(Uint32Array, Math.min(READ_WORDS, words - done));
      await this.#workspace.stream.read(this.#block, HEADER_WORDS + this.#slots + done, stretch);
      const records = parseRecords(scope, type, stretch);
      if (records.used === 0) throw this.#workspace.fail("it returned a table that makes no sense");
      await consume(scope, records);
      done += records.used;
    }
  }

  [Symbol.dispose](): void {
    this.#block[Symbol.dispose]();
    this.#workspace.forget(this.#owner);
  }

  async #header(): Promise<Load & { readonly missing: number }> {
    const [keys, words, missing] = await this.#workspace.stream.read(this.#block, 0, new Uint32Array(HEADER_WORDS));
    return { keys, words, missing };
  }
}
