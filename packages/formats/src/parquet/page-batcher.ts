import {
  arrayTypeOf,
  bytesVector,
  type Dictionary,
  dictionaryVector,
  type FixedArray,
  fixedVector,
  KiB,
  MiB,
  type Scope,
} from "@millrace/core";
import { keepsIndicesPacked, kernelsOf, type Locate, PackedBatch } from "@millrace/kernels";
import { CODEC, ENCODING, PAGE, PHYSICAL } from "./constants.ts";
import { pageFailure } from "./damage.ts";
import type { ChunkSource, DataPage } from "./data-pages.ts";
import type { LeafVector } from "./value-decoders.ts";

// These follow flat-pages.ts among the kernels.
const [ROWS, PRESENT] = [1, 2];
const [INDICES, BYTE_ARRAYS, PACKED_INDICES] = [0, 1, 2];

const MOST_BATCH_BYTES = 2 * MiB;
/** A page this large costs little more when it is read by itself. */
const MOST_RUN_PAGE_BYTES = 512 * KiB;

interface Batch {
  readonly dictionary: Dictionary | undefined;
  readonly capacity: number;
  /** Values, indices or offsets. */
  readonly values: FixedArray;
  readonly valid: Uint8Array | null;
  readonly bytes: Uint8Array | null;
  readonly state: Uint32Array;
  /** Set where `keepIndicesPacked` has asked for it. `valid` is then a bitmap of the missing rows. */
  readonly packed?: PackedBatch;
}

/**
 * Decodes a flat column's usual pages, of dictionary indices or plain values, straight into one batch. Writers make
 * pages of a few thousand rows, and every step downstream has a cost for each batch.
 */
export class PageBatcher implements Disposable {
  readonly #source: ChunkSource;
  readonly #scope: Scope;
  readonly #mostRows: number;
  readonly #locate: Locate;
  /** How many bytes of byte arrays a batch may have; 0 if the column has none, or they need converting. */
  readonly #mostBytes: number;
  #batch: Batch | undefined;
  #pageBytes = 0;

  constructor(source: ChunkSource, mostRows: number, locate: Locate) {
    const { scope, leaf, chunk, batchBytes } = source;
    this.#source = source;
    this.#scope = scope.fork();
    this.#mostRows = mostRows;
    this.#locate = locate;
    const hasByteArrays = leaf.physical === PHYSICAL.byteArray && leaf.type.kind !== "decimal";
    this.#mostBytes = hasByteArrays
      ? Math.floor(Math.min(batchBytes / 2, MOST_BATCH_BYTES, chunk.uncompressedSize))
      : 0;
  }

  get rows(): number {
    return this.#batch?.state[ROWS] ?? 0;
  }

  takes({ header, body, dictionary, batchRows }: DataPage): boolean {
    const { type, width } = this.#source.leaf;
    if (header.count > batchRows || header.definitionEncoding !== ENCODING.rle || type.kind === "null") return false;
    if (dictionary) return true;
    if (header.encoding !== ENCODING.plain) return false;
    return this.#mostBytes > 0 ? body.length <= this.#mostBytes : arrayTypeOf(type)?.BYTES_PER_ELEMENT === width;
  }

  hasRoomFor({ header, body, dictionary }: DataPage): boolean {
    const batch = this.#batch;
    if (!batch || batch.dictionary !== dictionary || this.rows + header.count > batch.capacity) return false;
    if (batch.packed) return batch.packed.hasRoom;
    return !batch.bytes || (batch.values[this.rows] as number) + body.length <= batch.bytes.length;
  }

  /** Unless there is room, the rows so far must have been taken. */
  add(page: DataPage): void {
    const { state } = this.hasRoomFor(page) ? this.#batch! : this.#start(page);
    const { header, body } = page;
    const levelsEnd = header.type === PAGE.dataV2 ? header.repetitionSize + header.definitionSize : -1;
    const failure = kernelsOf(this.#scope).addFlatPage(
      state.byteOffset,
      body.byteOffset,
      body.length,
      header.count,
      header.repetitionSize,
      levelsEnd,
    );
    if (failure) throw pageFailure(failure);
    this.#pageBytes = body.length;
  }

  /** After `add`: adds stored pages like that one, up to `mostRows` more rows, in one call. Returns their bytes. */
  addRun(stored: Uint8Array, mostRows: number): number {
    const { codec } = this.#source.chunk;
    if (codec !== CODEC.snappy && codec !== CODEC.none) return 0;
    const { state, capacity } = this.#batch!;
    const room = Math.min(2 * this.#pageBytes, MOST_RUN_PAGE_BYTES);
    const spare = this.#scope.allocate(Uint8Array, room);
    const used = kernelsOf(this.#scope).addFlatPages(
      state.byteOffset,
      stored.byteOffset,
      stored.length,
      Math.min(capacity, this.rows + mostRows),
      codec === CODEC.snappy ? spare.byteOffset : 0,
      room,
    );
    this.#scope.free(spare);
    return used;
  }

  /** The rows so far. They last until the next `add`. */
  take(): LeafVector {
    const { values, valid, bytes, dictionary, state, packed } = this.#batch!;
    const { type } = this.#source.leaf;
    const { rows } = this;
    const missing = rows - state[PRESENT];
    state[ROWS] = state[PRESENT] = 0;
    if (packed) return packed.take(missing, valid);
    const mask = missing > 0 ? valid!.subarray(0, rows) : null;
    if (dictionary) return dictionaryVector(values.subarray(0, rows) as Int32Array, dictionary);
    if (bytes) return bytesVector(type, values.subarray(0, rows + 1) as Int32Array, bytes, mask);
    return fixedVector(type, values.subarray(0, rows), mask);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #start({ dictionary, batchRows }: DataPage): Batch {
    const scope = this.#scope;
    const { type, width, maxDefinition } = this.#source.leaf;
    const capacity = Math.min(batchRows, this.#mostRows);
    scope.reset();
    const bytes = !dictionary && this.#mostBytes > 0 ? scope.allocate(Uint8Array, this.#mostBytes) : null;
    const packed =
      dictionary && keepsIndicesPacked(scope.arena)
        ? new PackedBatch(scope, dictionary, capacity, this.#locate)
        : undefined;
    const values = packed?.state ?? scope.allocate(dictionary || bytes ? Int32Array : arrayTypeOf(type)!, capacity + 1);
    if (bytes) values[0] = 0;
    const valid = maxDefinition > 0 ? scope.allocate(Uint8Array, packed ? (capacity + 7) >> 3 : capacity) : null;
    const extra = dictionary && valid && !packed ? scope.allocate(Int32Array, capacity) : bytes;
    const entries = dictionary && dictionary.entries.length - (dictionary.entries.valid ? 1 : 0);
    const state = scope.allocate(Uint32Array, 7);
    const kind = packed ? PACKED_INDICES : dictionary ? INDICES : bytes ? BYTE_ARRAYS : width;
    state.set([
      kind,
      0,
      0,
      entries ?? this.#mostBytes,
      values.byteOffset,
      valid?.byteOffset ?? 0,
      extra?.byteOffset ?? 0,
    ]);
    this.#batch = { dictionary, capacity, values, valid, bytes, state, packed };
    return this.#batch;
  }
}
