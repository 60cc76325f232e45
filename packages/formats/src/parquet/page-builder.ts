import { crc32 } from "node:zlib";
import { type BytesVector, type FlatVector, MiB, type Scope } from "@millrace/core";
import { address, kernelsOf } from "@millrace/kernels";
import { ByteBuffer } from "../byte-buffer.ts";
import type { Codec } from "./codecs.ts";
import { ENCODING, PAGE } from "./constants.ts";
import { bitWidth } from "./hybrid-decoder.ts";
import { pageChecksum } from "./page-checksum.ts";
import type { WrittenLeaf } from "./schema.ts";
import type { LeafLevels } from "./shredder.ts";
import { toRecords } from "./stored-values.ts";
import { encodeThrift, type ThriftFields } from "./thrift-writer.ts";

export interface Page {
  /** The header and the compressed contents. */
  readonly parts: readonly Uint8Array[];
  readonly size: number;
  readonly uncompressedSize: number;
  readonly headerChecksum: number;
}

/** Appends values that are all present, which the buffer may borrow. Booleans stay four bytes each until their page is built. */
export function appendPlain(scope: Scope, buffer: ByteBuffer, values: FlatVector): void {
  const records = toRecords(scope, values);
  if (records) {
    buffer.borrow(records);
    return;
  }
  const { offsets, bytes, length } = values as BytesVector;
  const end = buffer.reserve(offsets[length] - offsets[0] + 4 * length);
  buffer.length += kernelsOf(scope).encodeByteArrays(address(scope, offsets), address(scope, bytes), length, end);
}

function sealPage(owner: Scope, codec: Codec, type: number, details: ThriftFields, body: Uint8Array): Page {
  const compressed = codec.compress(owner, body);
  const header = encodeThrift({
    1: type,
    2: body.length,
    3: compressed.length,
    4: pageChecksum(owner, compressed) | 0,
    [type === PAGE.data ? 5 : 7]: details,
  });
  const { length } = header;
  return {
    parts: [header, compressed],
    size: length + compressed.length,
    uncompressedSize: length + body.length,
    headerChecksum: crc32(header),
  };
}

export function dictionaryPage(owner: Scope, codec: Codec, entries: FlatVector): Page {
  using scope = owner.fork();
  const body = new ByteBuffer(scope);
  appendPlain(scope, body, entries);
  return sealPage(owner, codec, PAGE.dictionary, { 1: entries.length, 2: ENCODING.plain }, body.bytes());
}

/** A buffer that a huge value made larger than this is not kept for the next page. */
const MOST_KEPT_BYTES = 2 * MiB;

const hybridRoom = (count: number, width: number) => Math.ceil((count * (width + 1)) / 8) + 64;

/** Gathers levels and values until there are enough for a data page. */
export class DataPageBuilder {
  /** The number of levels. */
  count = 0;
  /** Dictionary indices as int32, or PLAIN values. */
  readonly values: ByteBuffer;
  readonly #leaf: WrittenLeaf;
  readonly #repetitions: ByteBuffer;
  /** For a flat leaf, they reach only as far as the last batch that had a missing value. */
  readonly #definitions: ByteBuffer;

  constructor(scope: Scope, leaf: WrittenLeaf) {
    this.#leaf = leaf;
    this.values = new ByteBuffer(scope);
    this.#repetitions = new ByteBuffer(scope);
    this.#definitions = new ByteBuffer(scope);
  }

  addRows(count: number, valid: Uint8Array | null): void {
    if (valid) {
      this.#padValidity();
      this.#definitions.append(valid);
    }
    this.count += count;
  }

  addLevels({ repetitions, definitions }: LeafLevels): void {
    this.#repetitions.append(repetitions);
    this.#definitions.append(definitions);
    this.count += definitions.length;
  }

  /** Builds the page in `owner` and starts afresh. `dictionarySize` is given when the values are indices. */
  build(owner: Scope, codec: Codec, dictionarySize: number | undefined): Page {
    using scope = owner.fork();
    const body = new ByteBuffer(scope);
    this.#writeLevels(scope, body);
    const { values } = this;
    if (dictionarySize !== undefined) {
      const width = Math.max(1, bitWidth(dictionarySize - 1));
      body.appendRepeated(width, 1);
      const end = body.reserve(hybridRoom(values.length / 4, width));
      body.length += kernelsOf(scope).encodeHybrid(values.address, values.length / 4, width, end);
    } else if (this.#leaf.type.kind === "bool") {
      const end = body.reserve(hybridRoom(values.length / 4, 1));
      body.length += (kernelsOf(scope).pack(values.address, values.length / 4, 1, end) - end) >>> 0;
    } else body.append(values.bytes());
    if (values.length > MOST_KEPT_BYTES) values.release();
    else values.clear();
    const encoding = dictionarySize === undefined ? ENCODING.plain : ENCODING.rleDictionary;
    const page = sealPage(
      owner,
      codec,
      PAGE.data,
      { 1: this.count, 2: encoding, 3: ENCODING.rle, 4: ENCODING.rle },
      body.bytes(),
    );
    this.count = this.#repetitions.length = this.#definitions.length = 0;
    return page;
  }

  #padValidity(): void {
    this.#definitions.appendRepeated(1, this.count - this.#definitions.length);
  }

  #writeLevels(scope: Scope, body: ByteBuffer): void {
    const { count } = this;
    const kernels = kernelsOf(scope);
    const prefixed = (width: number, encode: (out: number) => number) => {
      const start = body.reserve(4 + hybridRoom(count, width));
      const size = encode(start + 4);
      new DataView(scope.arena.buffer).setUint32(start, size, true);
      body.length += 4 + size;
    };
    const levels = (buffer: ByteBuffer, largest: number) =>
      prefixed(bitWidth(largest), (out) => kernels.encodeLevels(buffer.address, count, bitWidth(largest), out));
    const { maxRepetition, maxDefinition } = this.#leaf;
    if (maxRepetition > 0) levels(this.#repetitions, maxRepetition);
    if (maxDefinition > 1) levels(this.#definitions, maxDefinition);
    else {
      if (this.#definitions.length > 0) this.#padValidity();
      prefixed(1, (out) =>
        kernels.encodeValidity(this.#definitions.length > 0 ? this.#definitions.address : 0, count, out),
      );
    }
  }
}
