import {
  arrayTypeOf,
  type Dictionary,
  dictionaryVector,
  type FixedArray,
  fixedVector,
  type Scope,
} from "@millrace/core";
import { keepsIndicesPacked, kernelsOf } from "@millrace/kernels";
import { ENCODING, PAGE } from "./constants.ts";
import { endsEarly } from "./damage.ts";
import type { ChunkSource, DataPage } from "./data-pages.ts";
import { HybridDecoder, prefixedLength } from "./hybrid-decoder.ts";
import type { Leaf } from "./schema.ts";
import type { LeafVector } from "./value-decoders.ts";

interface Batch {
  readonly dictionary: Dictionary | undefined;
  readonly capacity: number;
  readonly values: FixedArray;
  readonly valid: Uint8Array;
  /** The indices of a page that has nulls, before they are spread. */
  readonly dense: Int32Array;
  readonly runs: HybridDecoder;
}

/**
 * Decodes a flat column's usual pages, those of dictionary indices or plain numbers, straight into one batch.
 * Writers make pages of a few thousand rows, and every step downstream has a cost for each batch.
 */
export class PageBatcher implements Disposable {
  rows = 0;
  readonly #scope: Scope;
  readonly #leaf: Leaf;
  readonly #mostRows: number;
  #batch: Batch | undefined;
  #present = 0;

  constructor({ scope, leaf }: ChunkSource, mostRows: number) {
    this.#scope = scope.fork();
    this.#leaf = leaf;
    this.#mostRows = mostRows;
  }

  takes({ header, dictionary, batchRows }: DataPage): boolean {
    const { type, width } = this.#leaf;
    if (header.count > batchRows || header.definitionEncoding !== ENCODING.rle || type.kind === "null") return false;
    if (dictionary) return !keepsIndicesPacked(this.#scope.arena);
    return header.encoding === ENCODING.plain && arrayTypeOf(type)?.BYTES_PER_ELEMENT === width;
  }

  hasRoomFor({ header, dictionary }: DataPage): boolean {
    const batch = this.#batch;
    return batch !== undefined && batch.dictionary === dictionary && this.rows + header.count <= batch.capacity;
  }

  /** Unless there is room, the rows so far must have been taken. */
  add(page: DataPage): void {
    const { values, valid, dense, runs, dictionary } = this.hasRoomFor(page) ? this.#batch! : this.#start(page);
    const { header, body } = page;
    const { count } = header;
    const address = body.byteOffset;
    const mask = valid.byteOffset + this.rows;
    const out = values.byteOffset + this.rows * values.BYTES_PER_ELEMENT;
    let start = header.repetitionSize + header.definitionSize;
    let present = count;
    if (this.#leaf.maxDefinition > 0) {
      const first = header.type === PAGE.dataV2 ? header.repetitionSize : 4;
      if (header.type !== PAGE.dataV2) start = 4 + prefixedLength(body);
      runs.open(address + first, start - first, 1);
      present = runs.readValidityInto(mask, count);
    }
    const kernels = kernelsOf(this.#scope);
    if (dictionary) {
      const size = dictionary.entries.length - (dictionary.entries.valid ? 1 : 0);
      runs.open(address + start + 1, Math.max(0, body.length - start - 1), body[start] ?? 0);
      runs.readInto(present < count ? dense.byteOffset : out, present, size);
      if (present < count) kernels.expand32(dense.byteOffset, mask, count, size, out);
    } else {
      const width = values.BYTES_PER_ELEMENT;
      if (start + present * width > body.length) throw endsEarly();
      if (present === count) kernels.copyBytes(address + start, count * width, out);
      else if (width === 4) kernels.expand32(address + start, mask, count, 0, out);
      else kernels.expand64(address + start, mask, count, out);
    }
    this.rows += count;
    this.#present += present;
  }

  /** The rows so far. They last until the next `add`. */
  take(): LeafVector {
    const { values, valid, dictionary } = this.#batch!;
    const { rows } = this;
    const isComplete = this.#present === rows;
    this.rows = this.#present = 0;
    return dictionary
      ? dictionaryVector(values.subarray(0, rows) as Int32Array, dictionary)
      : fixedVector(this.#leaf.type, values.subarray(0, rows), isComplete ? null : valid.subarray(0, rows));
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #start({ dictionary, batchRows }: DataPage): Batch {
    const scope = this.#scope;
    const capacity = Math.min(batchRows, this.#mostRows);
    const nullable = this.#leaf.maxDefinition > 0 ? capacity : 0;
    scope.reset();
    this.#batch = {
      dictionary,
      capacity,
      values: scope.allocate(dictionary ? Int32Array : arrayTypeOf(this.#leaf.type)!, capacity),
      valid: scope.allocate(Uint8Array, nullable),
      dense: scope.allocate(Int32Array, dictionary ? nullable : 0),
      runs: new HybridDecoder(scope),
    };
    return this.#batch;
  }
}
