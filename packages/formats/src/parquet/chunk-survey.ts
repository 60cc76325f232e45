// Finds the largest things in a column chunk, in little memory. A job that was refused asks, to name a limit that works.
import { KiB, MiB, type Scope } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import { ByteBuffer } from "../byte-buffer.ts";
import { CODEC, ENCODING, PAGE, PHYSICAL } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import { longestDeltaValue } from "./delta-decoders.ts";
import type { Chunk } from "./footer.ts";
import { bitWidth, HybridDecoder } from "./hybrid-decoder.ts";
import { type PageHeader, PageHeaderParser } from "./page-header.ts";
import { streamPage } from "./page-stream.ts";
import type { Leaf } from "./schema.ts";

/** Pages and rows up to this size fit any arena, so they are not looked into. */
export const ORDINARY_BYTES = 2 * MiB;
/** About what an element of a list takes in memory besides its value: its two levels. */
export const LEVEL_BYTES = 8;
const LEVELS_AT_ONCE = 64 * KiB;

/** The largest of each kind. */
export interface Largest {
  /** A data page, decompressed. */
  pageBytes: number;
  dictionaryBytes: number;
  /** A page of either kind as it is stored, if it is compressed. */
  compressedBytes: number;
  /** A byte array. */
  valueBytes: number;
  /** The elements of a row, in a leaf of a list. */
  listLength: number;
}

export const nothingLarge = (): Largest => ({
  pageBytes: 0,
  dictionaryBytes: 0,
  compressedBytes: 0,
  valueBytes: 0,
  listLength: 0,
});

/** The start of a page's values. */
interface Head {
  readonly buffer: ByteBuffer;
  readonly mostBytes: number;
}

/** Follows sections that each start with their length in four bytes, as v1 levels and PLAIN byte arrays do. */
class SectionWalker {
  /** Of the sections after the levels. */
  longest = 0;
  readonly #levelSections: number;
  readonly #first: ByteBuffer | undefined;
  readonly #head: Head | undefined;
  #section = -1;
  #prefixBytes = 0;
  #length = 0;
  #left = 0;

  /** It copies the first section to `first`. Given a `head`, it fills that and does not follow the values. */
  constructor(levelSections: number, first: ByteBuffer | undefined, head: Head | undefined) {
    this.#head = head;
    this.#levelSections = levelSections;
    this.#first = first;
  }

  add(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; ) {
      if (this.#left > 0) {
        const count = Math.min(this.#left, bytes.length - at);
        if (this.#section === 0) this.#first?.append(bytes.subarray(at, at + count));
        this.#left -= count;
        at += count;
        continue;
      }
      if (this.#head && this.#section === this.#levelSections - 1) {
        const { buffer, mostBytes } = this.#head;
        buffer.append(bytes.subarray(at, at + mostBytes - buffer.length));
        return;
      }
      this.#length += bytes[at++] * 256 ** this.#prefixBytes;
      if (++this.#prefixBytes < 4) continue;
      if (++this.#section >= this.#levelSections) this.longest = Math.max(this.longest, this.#length);
      this.#left = this.#length;
      this.#length = this.#prefixBytes = 0;
    }
  }
}

/** What a survey may still spend. Past that, it goes by headers alone, and then stops. */
export interface SurveyAllowance {
  pages: number;
  decodedBytes: number;
}

export interface SurveyedChunk {
  readonly reader: ObjectReader;
  readonly leaf: Leaf;
  readonly chunk: Chunk;
  /** Those of its row group. */
  readonly rows: number;
}

class ChunkSurvey {
  readonly #source: SurveyedChunk;
  readonly #largest: Largest;
  /** The elements so far of the row that the last page ended in. */
  #openRow = 0;

  constructor(source: SurveyedChunk, largest: Largest) {
    this.#source = source;
    this.#largest = largest;
  }

  /** `offset` is where the page's contents start. */
  async addPage(scope: Scope, header: PageHeader, offset: number, allowance: SurveyAllowance): Promise<void> {
    const { leaf, chunk, rows } = this.#source;
    const largest = this.#largest;
    const { size, uncompressedSize, count, encoding } = header;
    const isDictionary = header.type === PAGE.dictionary;
    const kind = isDictionary ? "dictionaryBytes" : "pageBytes";
    largest[kind] = Math.max(largest[kind], uncompressedSize);
    if (chunk.codec !== CODEC.none) largest.compressedBytes = Math.max(largest.compressedBytes, size);

    const hasIndices = !isDictionary && (encoding === ENCODING.rleDictionary || encoding === ENCODING.plainDictionary);
    const hasValues = leaf.physical === PHYSICAL.byteArray && !hasIndices && count > 0;
    if (hasValues) largest.valueBytes = Math.max(largest.valueBytes, uncompressedSize / count);
    const wantsValues = hasValues && uncompressedSize > Math.max(ORDINARY_BYTES, largest.valueBytes);
    const wantsLists =
      !isDictionary &&
      leaf.maxRepetition > 0 &&
      chunk.valueCount - rows > Math.max(ORDINARY_BYTES / LEVEL_BYTES, largest.listLength);
    if (!(wantsValues || wantsLists) || allowance.decodedBytes <= 0) return;
    if (header.repetitionEncoding !== ENCODING.rle || header.definitionEncoding !== ENCODING.rle) return;
    if (chunk.codec === CODEC.hadoopLz4) return;
    allowance.decodedBytes -= uncompressedSize + (wantsLists ? count : 0);
    const repetitions = wantsLists ? new ByteBuffer(scope) : undefined;
    const longest = await this.#walk(scope, header, offset, repetitions);
    if (wantsValues) largest.valueBytes = Math.max(largest.valueBytes, longest);
    if (repetitions) this.#addRows(scope, repetitions.bytes(), count);
  }

  /** Gives the longest value, if the page has byte arrays. */
  async #walk(scope: Scope, header: PageHeader, offset: number, repetitions: ByteBuffer | undefined): Promise<number> {
    const { reader, leaf, chunk } = this.#source;
    const isV1 = header.type === PAGE.data;
    const levelSections = isV1 ? Number(leaf.maxRepetition > 0) + Number(leaf.maxDefinition > 0) : 0;
    const hasPrefixes = header.encoding === ENCODING.deltaByteArray;
    // These encodings start with all the lengths: up to two for each value, of four bytes each, in padded blocks.
    const hasLengths = hasPrefixes || header.encoding === ENCODING.deltaLengthByteArray;
    const head = hasLengths ? { buffer: new ByteBuffer(scope), mostBytes: 9 * header.count + 64 * KiB } : undefined;
    const walker = new SectionWalker(levelSections, isV1 ? repetitions : undefined, head);
    if (!isV1 && repetitions) {
      const levels = { offset, length: header.repetitionSize };
      await streamPage(scope, reader, levels, CODEC.none, (bytes) => repetitions.append(bytes));
    }
    const levelBytes = header.repetitionSize + header.definitionSize;
    const range = { offset: offset + levelBytes, length: header.size - levelBytes };
    const codec = header.compressed ? chunk.codec : CODEC.none;
    if (range.length > 0) await streamPage(scope, reader, range, codec, (bytes) => walker.add(bytes));
    return head ? longestDeltaValue(scope, head.buffer.bytes(), header.count, hasPrefixes) : walker.longest;
  }

  #addRows(owner: Scope, repetitions: Uint8Array, count: number): void {
    const { maxRepetition } = this.#source.leaf;
    const decoder = new HybridDecoder(owner, repetitions, bitWidth(maxRepetition));
    using scope = owner.fork();
    let [length, longest] = [this.#openRow, this.#largest.listLength];
    for (let done = 0; done < count; done += LEVELS_AT_ONCE) {
      const levels = decoder.read(scope, Math.min(LEVELS_AT_ONCE, count - done), maxRepetition + 1);
      for (let at = 0; at < levels.length; at++) {
        length = levels[at] === 0 ? 1 : length + 1;
        if (length > longest) longest = length;
      }
      scope.reset();
    }
    [this.#openRow, this.#largest.listLength] = [length, longest];
  }
}

async function readHeader(scope: Scope, reader: ObjectReader, offset: number, end: number): Promise<PageHeader> {
  const parser = new PageHeaderParser(scope);
  for (let wanted = KiB; ; wanted *= 16) {
    const bytes = scope.allocate(Uint8Array, Math.min(wanted, end - offset, LIMITS.pageHeaderBytes));
    await reader.read(bytes, offset);
    const header = parser.parse(bytes.byteOffset, bytes.length);
    if (header && offset + header.length + header.size <= end) return header;
    if (header || bytes.length < wanted) throw damaged("a column chunk ends before its rows do");
  }
}

/** Raises `largest` to what this chunk has. */
export async function surveyChunk(
  owner: Scope,
  source: SurveyedChunk,
  largest: Largest,
  allowance: SurveyAllowance,
): Promise<void> {
  const { reader, chunk } = source;
  const survey = new ChunkSurvey(source, largest);
  using scope = owner.fork();
  for (let offset = chunk.offset, levels = 0; levels < chunk.valueCount && allowance.pages-- > 0; ) {
    const header = await readHeader(scope, reader, offset, chunk.offset + chunk.size);
    await survey.addPage(scope, header, offset + header.length, allowance);
    offset += header.length + header.size;
    if (header.type !== PAGE.dictionary) levels += header.count;
    scope.reset();
  }
}
