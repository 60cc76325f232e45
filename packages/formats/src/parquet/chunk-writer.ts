import { type Arena, arrayTypeOf, KiB, MiB, quote, type Scope, vectorBytes } from "@millrace/core";
import { dropMissing, flatten, take } from "@millrace/kernels";
import { StatisticsBuilder } from "./chunk-statistics.ts";
import type { Codec } from "./codecs.ts";
import { ENCODING } from "./constants.ts";
import { DictionaryEncoder } from "./dictionary-encoder.ts";
import { DistinctValues } from "./distinct-values.ts";
import { estimateDistinct } from "./estimate-distinct.ts";
import type { ChunkSummary } from "./footer.ts";
import { appendPlain, DataPageBuilder, dictionaryPage, type Page } from "./page-builder.ts";
import type { WrittenLeaf } from "./schema.ts";
import type { LeafLevels } from "./shredder.ts";
import type { LeafVector } from "./value-decoders.ts";

const PAGE_LEVELS = 56 * KiB;
const PAGE_BYTES = 512 * KiB;
export const DICTIONARY_BYTES = MiB;
/** Of values drawn from this many times their number, nine in ten are distinct. */
const UNREPEATED_FACTOR = 5;
const MOST_DISTINCT = UNREPEATED_FACTOR * PAGE_LEVELS;
/** Fewer values are hashed within the processor's cache, so a dictionary is worth any space that it saves. */
const LEAST_COSTLY_VALUES = 8 * KiB;

type Write = (pages: readonly Uint8Array[]) => Promise<void>;

/** Pages that were put out of memory. Calling it writes them. */
export type StoredPages = (write: Write) => Promise<void>;

/** Encodes one leaf of one row group: with a dictionary for as long as that pays, then PLAIN. */
export class ChunkWriter implements Disposable {
  readonly #codec: Codec;
  readonly #scope: Scope;
  readonly #pageScope: Scope;
  readonly #pending: DataPageBuilder;
  readonly #statistics: StatisticsBuilder;
  readonly #mostDistinct: number;
  readonly #mostRows: number;
  #encoder: DictionaryEncoder | undefined;
  /** What is still to be written, in this order. */
  #dictionary: readonly Uint8Array[] = [];
  #stored: StoredPages[] = [];
  #pages: Uint8Array[] = [];
  readonly #headerChecksums: number[] = [];
  readonly #totals = { valueCount: 0, size: 0, uncompressedSize: 0, dictionarySize: 0 };

  /** It may use `spareBytes` to go faster. Its row group will have no more than `mostRows`. */
  constructor(arena: Arena, leaf: WrittenLeaf, codec: Codec, spareBytes: number, mostRows: number) {
    // Numbers drawn from half as many as there are rows repeat too seldom to pay for their indices.
    const isOneNumber = leaf.maxRepetition === 0 && arrayTypeOf(leaf.type) !== undefined;
    this.#mostDistinct = Math.min(MOST_DISTINCT, isOneNumber ? mostRows / 2 : Number.POSITIVE_INFINITY);
    this.#mostRows = mostRows;
    const owner = `the writer of ${quote(leaf.path[0])}`;
    this.#codec = codec;
    this.#scope = arena.open(owner);
    this.#pageScope = arena.open(owner);
    this.#pending = new DataPageBuilder(this.#scope, leaf);
    this.#statistics = new StatisticsBuilder(this.#scope);
    if (leaf.type.kind !== "bool" && !leaf.isDistinct)
      this.#encoder = new DictionaryEncoder(new DistinctValues(arena, owner, leaf.type, spareBytes));
  }

  get heldBytes(): number {
    return this.#scope.bytes + this.#pageScope.bytes + (this.#encoder?.distinct.heldBytes ?? 0);
  }

  /** A nested leaf has `levels`, which say where its values are missing. */
  append(scope: Scope, values: LeafVector, levels?: LeafLevels): void {
    const pending = this.#pending;
    // Values this large would fill the dictionary at once, after being copied into it.
    if (this.#encoder && values.layout === "bytes" && vectorBytes(values) > 2 * DICTIONARY_BYTES)
      this.#closeDictionary();
    if (this.#encoder && this.#totals.valueCount + pending.count === 0)
      this.#sizeDictionary(scope, this.#encoder, values);
    const [present, valid] = this.#encoder
      ? this.#appendIndices(scope, this.#encoder, values)
      : this.#appendPlain(scope, values);
    if (levels) pending.addLevels(levels);
    else pending.addRows(values.length, present < values.length ? valid : null);
    this.#statistics.nullCount += (levels?.definitions.length ?? values.length) - present;
    if (this.#encoder && this.#encoder.distinct.valueBytes > DICTIONARY_BYTES) this.#closeDictionary();
    else if (pending.count >= PAGE_LEVELS || pending.values.length >= PAGE_BYTES) this.#flushPage();
    pending.values.keep();
  }

  /** Hands over the pages that are ready. None is until the dictionary, which precedes them, is complete. */
  async drain(write: Write): Promise<void> {
    if (this.#encoder || this.#pages.length + this.#stored.length === 0) return;
    if (this.#stored.length === 0) await write([...this.#dictionary, ...this.#pages]);
    else {
      await write(this.#dictionary);
      for (const stored of this.#stored) await stored(write);
      await write(this.#pages);
    }
    if (this.#dictionary.length > 0) this.#scope.free(this.#dictionary[1]);
    this.#dictionary = [];
    this.#stored = [];
    this.#dropPages();
  }

  /** The data pages that are complete, and wait to be drained. */
  get waitingPages(): readonly Uint8Array[] {
    return this.#pages;
  }

  get waitingBytes(): number {
    return this.#pageScope.bytes;
  }

  /** Frees the waiting pages, of which `stored` is a copy. */
  replaceWaiting(stored: StoredPages): void {
    if (this.#pages.length > 0) this.#stored.push(stored);
    this.#dropPages();
  }

  /** Ends the chunk. Its last pages are then ready to drain. */
  finish(): ChunkSummary {
    this.#closeDictionary();
    this.#flushPage();
    const encodings = [
      ENCODING.plain,
      ENCODING.rle,
      ...(this.#totals.dictionarySize > 0 ? [ENCODING.rleDictionary] : []),
    ];
    return {
      ...this.#totals,
      codec: this.#codec.id,
      encodings,
      statistics: this.#statistics.finish(),
      headerChecksums: this.#headerChecksums,
    };
  }

  [Symbol.dispose](): void {
    for (const held of [this.#encoder, this.#statistics, this.#pageScope, this.#scope]) held?.[Symbol.dispose]();
  }

  #dropPages(): void {
    this.#pages = [];
    this.#pageScope.reset();
  }

  #appendIndices(scope: Scope, encoder: DictionaryEncoder, values: LeafVector) {
    const indices = this.#pending.values;
    const before = indices.length;
    const valid = encoder.encode(scope, values, indices);
    return [(indices.length - before) / 4, valid] as const;
  }

  #appendPlain(scope: Scope, values: LeafVector) {
    const flat = flatten(scope, values);
    const dense = dropMissing(scope, flat);
    appendPlain(scope, this.#pending.values, dense);
    this.#statistics.add(scope, dense);
    return [dense.length, flat.valid] as const;
  }

  #flushPage(): void {
    if (this.#pending.count === 0) return;
    const encoder = this.#encoder;
    const isFirst = this.#totals.valueCount === 0;
    if (encoder && isFirst && encoder.distinct.size >= 0.9 * (this.#pending.values.length / 4))
      this.#abandonDictionary(encoder);
    this.#totals.valueCount += this.#pending.count;
    const page = this.#pending.build(this.#pageScope, this.#codec, this.#encoder?.distinct.size);
    this.#pages.push(...this.#counted(page));
    this.#headerChecksums.push(page.headerChecksum);
  }

  /** Growing a dictionary step by step, perhaps only to abandon it, costs more than encoding the values does. */
  #sizeDictionary(scope: Scope, encoder: DictionaryEncoder, first: LeafVector): void {
    const most = first.length < LEAST_COSTLY_VALUES ? UNREPEATED_FACTOR * this.#mostRows : this.#mostDistinct;
    const distinct = estimateDistinct(scope, first, most) ?? 0;
    if (distinct < most) encoder.expected = Math.ceil(Math.min(1.25 * distinct, first.length));
    else this.#abandonDictionary(encoder);
  }

  /** For values that hardly repeat, before any page refers to the dictionary. */
  #abandonDictionary(encoder: DictionaryEncoder): void {
    using scope = this.#scope.fork();
    const { values } = this.#pending;
    const spelt = take(scope, encoder.distinct.values(scope), scope.copy(Int32Array, values.bytes()));
    values.clear();
    this.#appendPlain(scope, spelt);
    values.keep();
    encoder[Symbol.dispose]();
    this.#encoder = undefined;
  }

  #closeDictionary(): void {
    this.#flushPage();
    using encoder = this.#encoder;
    this.#encoder = undefined;
    if (!encoder || this.#totals.valueCount === 0) return;
    using scope = this.#scope.fork();
    const entries = encoder.distinct.values(scope);
    this.#statistics.add(scope, entries);
    const page = dictionaryPage(this.#scope, this.#codec, entries);
    this.#dictionary = this.#counted(page);
    this.#headerChecksums.unshift(page.headerChecksum);
    this.#totals.dictionarySize = page.size;
  }

  #counted({ parts, size, uncompressedSize }: Page): readonly Uint8Array[] {
    this.#totals.size += size;
    this.#totals.uncompressedSize += uncompressedSize;
    return parts;
  }
}
