import { arrayTypeOf, clamp, type Dictionary, KiB, type Polled, type Scope, settled } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import type { ObjectReader } from "@millrace/storage";
import { decompressorFor } from "./codecs.ts";
import { ENCODING, PAGE } from "./constants.ts";
import { damaged } from "./damage.ts";
import { longestPrefix } from "./delta-decoders.ts";
import type { Chunk } from "./footer.ts";
import { bitWidth, HybridDecoder, splitBitPacked, splitPrefixed } from "./hybrid-decoder.ts";
import type { PageBatcher } from "./page-batcher.ts";
import type { PageHeader } from "./page-header.ts";
import { PageReader } from "./page-reader.ts";
import type { Leaf } from "./schema.ts";
import { readDictionary, type ValueDecoder, valueDecoder } from "./value-decoders.ts";

/** Every step has a cost for each batch. Larger ones would save little more, and fall out of the processor's cache. */
const MOST_BATCH_ROWS = 128 * KiB;
const MOST_INDEX_ROWS = 512 * KiB;
/** An index, and the narrowest value. */
const LEAST_ROW_BYTES = 8;

export interface ChunkSource {
  readonly scope: Scope;
  readonly reader: ObjectReader;
  readonly leaf: Leaf;
  readonly chunk: Chunk;
  /** About the most that one batch of this leaf should take, were its dictionary spelt out. */
  readonly batchBytes: number;
}

/** A page that is decompressed. It lasts until the next is asked for. */
export interface DataPage {
  /** The position of its first level in the chunk. */
  readonly start: number;
  readonly header: PageHeader;
  readonly body: Uint8Array;
  readonly scope: Scope;
  /** Set if the page holds indices into it. */
  readonly dictionary: Dictionary | undefined;
  /** The most levels, of this page and others like it, that one batch may have. */
  readonly batchRows: number;
}

export interface PageDecoders {
  /** How many levels to decode at a time. */
  readonly step: number;
  readonly repetitions: HybridDecoder | undefined;
  readonly definitions: HybridDecoder | undefined;
  readonly values: ValueDecoder;
}

function longestEntry({ entries, scope }: Dictionary): number {
  return entries.layout === "bytes" ? kernelsOf(scope).longestByteArray(entries.offsets.byteOffset, entries.length) : 0;
}

function splitLevels(scope: Scope, leaf: Leaf, header: PageHeader, body: Uint8Array) {
  let rest = body;
  const levels = (largest: number, size: number, encoding: number) => {
    let section = rest.subarray(0, size);
    if (header.type === PAGE.dataV2) rest = rest.subarray(size);
    else if (largest > 0 && encoding === ENCODING.bitPacked)
      [section, rest] = splitBitPacked(scope, rest, header.count, bitWidth(largest));
    else if (largest > 0) [section, rest] = splitPrefixed(rest);
    return largest > 0 ? new HybridDecoder(scope, section, bitWidth(largest)) : undefined;
  };
  const repetitions = levels(leaf.maxRepetition, header.repetitionSize, header.repetitionEncoding);
  const definitions = levels(leaf.maxDefinition, header.definitionSize, header.definitionEncoding);
  return { repetitions, definitions, rest };
}

/** For a page of any kind, a step at a time. */
export function decodersOf({ leaf, batchBytes }: ChunkSource, page: DataPage): PageDecoders {
  const { scope, header, body, dictionary, batchRows } = page;
  const { repetitions, definitions, rest } = splitLevels(scope, leaf, header, body);
  const shared = header.encoding === ENCODING.deltaByteArray ? longestPrefix(scope, rest, header.count) : 0;
  const step = clamp(Math.floor(batchBytes / (shared + rest.length / header.count)), 1, batchRows);
  return { step, repetitions, definitions, values: valueDecoder(scope, leaf, header.encoding, rest, dictionary) };
}

const hasIndices = ({ encoding }: PageHeader): boolean =>
  encoding === ENCODING.rleDictionary || encoding === ENCODING.plainDictionary;

const openPages = ({ scope, reader, chunk }: ChunkSource, windowBytes: number): PageReader =>
  new PageReader(scope, reader, chunk, decompressorFor(chunk.codec), windowBytes);

/** Where a page's header is in its chunk, and the position of its first level. */
interface PagePlace {
  readonly offset: number;
  readonly position: number;
}

/**
 * For each open file, by a chunk's offset: the page at which the last reading from within it began. A sample reads many
 * short runs of one chunk, and would otherwise walk the same headers for each.
 */
const lastStarts = new WeakMap<ObjectReader, Map<number, PagePlace>>();

/** A column chunk's data pages, in order. */
export class DataPages implements Disposable {
  /** The position in the chunk of the next page's first level. */
  position = 0;
  readonly #source: ChunkSource;
  readonly #pages: PageReader;
  readonly #dictionaryScope: Scope;
  readonly #pageScope: Scope;
  #dictionary: Dictionary | undefined;
  /** Set while the chunk's first page is a dictionary that no page has yet needed. */
  #hasUnreadDictionary = false;
  #rowBytes: number;
  /** That of a page whose contents have yet to be read. */
  #header: PageHeader | undefined;

  /** About `share` of the chunk will be read. */
  constructor(source: ChunkSource, share = 1) {
    const { scope, leaf, chunk, batchBytes } = source;
    this.#source = source;
    this.#pages = openPages(source, clamp(Math.min(batchBytes, Math.ceil(share * chunk.size)), 4 * KiB, 512 * KiB));
    this.#dictionaryScope = scope.fork();
    this.#pageScope = scope.fork();
    this.#rowBytes = arrayTypeOf(leaf.type) ? Math.max(2 * leaf.width, LEAST_ROW_BYTES) : Math.max(16, leaf.width);
  }

  /** The next page that reaches level `from`, if there is one. Earlier ones are not even decompressed. */
  poll(from = 0): Polled<DataPage> {
    while (this.position < this.#source.chunk.valueCount) {
      const header = this.#header ?? this.#nextHeader(from);
      if (!header) continue;
      if (header instanceof Promise) return header;
      this.#header = header;
      const isDictionary = header.type === PAGE.dictionary;
      if (this.#hasUnreadDictionary && hasIndices(header)) return this.#readFirstPage();
      const body = this.#pages.body(isDictionary ? this.#dictionaryScope : this.#pageScope, header);
      if (body instanceof Promise) return body;
      this.#header = undefined;
      if (!isDictionary) return this.#dataPage(header, body);
      this.#setDictionary(header, body);
    }
    return undefined;
  }

  /** Gives a batcher, which has just had a page, those that follow it in the window, as far as level `end`. */
  pour(batcher: PageBatcher, end: number): void {
    // Each header of a sealed file is to be verified, even one that has lost its own checksum.
    if (this.#source.chunk.headerChecksums) return;
    const { rows } = batcher;
    this.#pages.pass(batcher.addRun(this.#pages.buffered(), end - this.position));
    this.position += batcher.rows - rows;
  }

  [Symbol.dispose](): void {
    for (const held of [this.#pageScope, this.#dictionaryScope, this.#pages]) held[Symbol.dispose]();
  }

  /** Undefined if the page is passed over. */
  #nextHeader(from: number): Polled<PageHeader> {
    const { chunk, reader } = this.#source;
    // Writers give a large dictionary up, so rows far into a chunk may not need it. Going back is cheap only on a disk.
    const mayDefer = this.position < from && !reader.expect;
    if (mayDefer && this.#pages.offset > 0) this.#skipKnownPages(from);
    const { offset } = this.#pages;
    const header = this.#pages.header(mayDefer);
    if (header instanceof Promise) return header;
    const { count } = header;
    if (header.type === PAGE.dictionary) {
      if (this.#dictionary || this.#hasUnreadDictionary) throw damaged("a column chunk has two dictionaries");
      this.#hasUnreadDictionary = mayDefer && offset === 0;
      if (!this.#hasUnreadDictionary) return header;
    } else {
      if (count > chunk.valueCount - this.position) throw damaged("a page has more values than its column chunk");
      this.#pageScope.reset();
      if (count > 0 && this.position + count > from) {
        if (mayDefer && !chunk.headerChecksums && !this.#dictionary) this.#noteStart(offset);
        return header;
      }
      this.position += count;
    }
    this.#pages.skip(header);
    return undefined;
  }

  #noteStart(offset: number): void {
    const { reader, chunk } = this.#source;
    if (!lastStarts.has(reader)) lastStarts.set(reader, new Map());
    lastStarts.get(reader)!.set(chunk.offset, { offset, position: this.position });
  }

  /** The first page must have been seen, since it may be the dictionary. */
  #skipKnownPages(from: number): void {
    const known = lastStarts.get(this.#source.reader)?.get(this.#source.chunk.offset);
    if (!known || known.position <= this.position || known.position > from) return;
    this.#pages.skipTo(known.offset);
    this.position = known.position;
  }

  #dataPage(header: PageHeader, body: Uint8Array): DataPage {
    const start = this.position;
    const dictionary = hasIndices(header) ? this.#dictionary : undefined;
    const mostRows = hasIndices(header) ? MOST_INDEX_ROWS : MOST_BATCH_ROWS;
    const batchRows = clamp(Math.floor(this.#source.batchBytes / this.#rowBytes), 1, mostRows);
    this.position += header.count;
    return { start, header, body, scope: this.#pageScope, dictionary, batchRows };
  }

  async #readFirstPage(): Promise<void> {
    using pages = openPages(this.#source, 4 * KiB);
    const header = await settled(() => pages.header());
    this.#setDictionary(header, await settled(() => pages.body(this.#dictionaryScope, header)));
    this.#hasUnreadDictionary = false;
  }

  #setDictionary({ count }: PageHeader, body: Uint8Array): void {
    this.#dictionary = readDictionary(this.#dictionaryScope, this.#source.leaf, body, count);
    this.#rowBytes += longestEntry(this.#dictionary);
  }
}
