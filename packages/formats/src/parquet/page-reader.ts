import { crc32 } from "node:zlib";
import { dataError, formatSize, KiB, type Scope, settled } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import type { Decompressor } from "./codecs.ts";
import { CODEC } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import type { Chunk } from "./footer.ts";
import { pageChecksum } from "./page-checksum.ts";
import { type PageHeader, PageHeaderParser } from "./page-header.ts";

function verify({ checksum }: PageHeader, found: number): void {
  if (checksum !== undefined && found !== checksum >>> 0) throw damaged("a page does not match its checksum");
}

/**
 * Reads a column chunk's pages through a sliding window, so that memory follows the page and not the chunk. Where it
 * has to wait for storage it gives a promise, after which the same call is to be made again.
 */
export class PageReader implements Disposable {
  readonly #source: ObjectReader;
  readonly #chunk: Chunk;
  readonly #codec: Decompressor;
  readonly #scope: Scope;
  readonly #headers: PageHeaderParser;
  #window: Uint8Array;
  /** The unread part of the window. */
  #start = 0;
  #end = 0;
  /** How far into the chunk the window reaches. */
  #fetched = 0;
  /** While pages are being passed over, only their headers are worth fetching. */
  #skipping = false;
  #headersRead = 0;
  /** The contents of a page that is larger than the window, once they have arrived. */
  #largeBody: Uint8Array | undefined;

  constructor(scope: Scope, source: ObjectReader, chunk: Chunk, codec: Decompressor, windowBytes: number) {
    this.#source = source;
    this.#chunk = chunk;
    this.#codec = codec;
    this.#scope = scope.fork();
    this.#headers = new PageHeaderParser(this.#scope);
    this.#window = this.#scope.allocate(Uint8Array, Math.min(chunk.size, windowBytes));
  }

  get #remaining(): number {
    return this.#chunk.size - this.#fetched + this.#end - this.#start;
  }

  /** How far into the chunk it is. */
  get offset(): number {
    return this.#chunk.size - this.#remaining;
  }

  /** Goes on from a later page's header. Not for a chunk whose headers have checksums, which are known by their order. */
  skipTo(offset: number): void {
    this.skip({ size: offset - this.offset });
  }

  /** Follow it with `body` or `skip`. If that is likely to be `skip`, no more than the header is fetched. */
  header(maySkip = false): PageHeader | Promise<void> {
    this.#skipping ||= maySkip;
    for (;;) {
      const header = this.#peek();
      if (header) return this.#passHeader(header);
      const buffered = this.#end - this.#start;
      if (buffered >= Math.min(this.#remaining, LIMITS.pageHeaderBytes))
        throw damaged("a column chunk ends before its rows do");
      const wait = this.#fill(Math.min(Math.max(KiB, 16 * buffered), LIMITS.pageHeaderBytes, this.#remaining));
      if (wait) return wait;
    }
  }

  /** The stored pages that are in the window, the last perhaps in part. `pass` moves past whole ones. */
  buffered(): Uint8Array {
    return this.#window.subarray(this.#start, this.#end);
  }

  pass(bytes: number): void {
    this.#start += bytes;
  }

  skip({ size }: Pick<PageHeader, "size">): void {
    const buffered = Math.min(size, this.#end - this.#start);
    this.#start += buffered;
    this.#fetched += size - buffered;
    this.#skipping = true;
  }

  /** The page's contents, verified and decompressed into `scope`. */
  body(scope: Scope, header: PageHeader): Uint8Array | Promise<void> {
    const { size } = header;
    this.#skipping = false;
    if (size > this.#window.length) {
      const body = this.#largeBody;
      this.#largeBody = undefined;
      return body ?? this.#readLarge(scope, header);
    }
    const wait = this.#fill(size);
    if (wait) return wait;
    this.#start += size;
    const stored = this.#window.subarray(this.#start - size, this.#start);
    return this.#open(scope, header, stored, this.#allocateBody(scope, header));
  }

  /** Passes on the rest of the chunk as it is stored. A page may be written before it is verified, but a bad one throws. */
  async copy(write: (parts: readonly Uint8Array[]) => Promise<void>): Promise<void> {
    while (this.#remaining > 0) {
      await this.#fill(Math.min(this.#remaining, this.#window.length));
      const pages = this.#takeWholePages();
      await (pages.length > 0 ? write([pages]) : this.#copyLarge(write));
    }
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  /** Undefined if the next header is not all in the window. */
  #peek(): PageHeader | undefined {
    const buffered = this.#end - this.#start;
    return buffered > 0 ? this.#headers.parse(this.#window.byteOffset + this.#start, buffered) : undefined;
  }

  /** Verifies the pages that are all in the window, moves past them, and gives their bytes. */
  #takeWholePages(): Uint8Array {
    const first = this.#start;
    for (let header = this.#peek(); header; header = this.#peek()) {
      if (header.length + header.size > this.#end - this.#start) break;
      this.#passHeader(header);
      verify(header, pageChecksum(this.#scope, this.#window.subarray(this.#start, this.#start + header.size)));
      this.#start += header.size;
    }
    return this.#window.subarray(first, this.#start);
  }

  /** Copies one page that is larger than the window. */
  async #copyLarge(write: (parts: readonly Uint8Array[]) => Promise<void>): Promise<void> {
    const header = await settled(() => this.header());
    await write([this.#window.subarray(this.#start - header.length, this.#start)]);
    let checksum = 0;
    for (let left = header.size; left > 0; ) {
      await this.#fill(Math.min(left, this.#window.length));
      const part = this.buffered().subarray(0, left);
      checksum = pageChecksum(this.#scope, part, checksum);
      await write([part]);
      this.#start += part.length;
      left -= part.length;
    }
    verify(header, checksum);
  }

  #passHeader(header: PageHeader): PageHeader {
    const { size, uncompressedSize } = header;
    const expected = this.#chunk.headerChecksums?.[this.#headersRead++];
    if (expected !== undefined && crc32(this.buffered().subarray(0, header.length)) !== expected)
      throw damaged("a page's header does not match its checksum");
    this.#start += header.length;
    if (size > this.#remaining) throw damaged("a page runs past the end of its column chunk");
    if (header.repetitionSize + header.definitionSize > Math.min(size, uncompressedSize))
      throw damaged("a page's levels are larger than the page");
    // Old writers understate a chunk's size, so only what is also large counts as impossible.
    if (uncompressedSize > Math.max(this.#chunk.uncompressedSize, 1024 * KiB))
      throw damaged("a page claims to be larger than its column chunk");
    if (uncompressedSize > LIMITS.pageBytes) {
      throw dataError(
        `A page has ${formatSize(uncompressedSize)}, past the limit of ${formatSize(LIMITS.pageBytes)}. Write the file with smaller pages.`,
      );
    }
    return header;
  }

  #allocateBody(scope: Scope, header: PageHeader): Uint8Array {
    return scope.allocate(Uint8Array, this.#isPlain(header) ? header.size : header.uncompressedSize);
  }

  #isPlain({ compressed, size, repetitionSize, definitionSize }: PageHeader): boolean {
    return !compressed || size === repetitionSize + definitionSize || this.#chunk.codec === CODEC.none;
  }

  /** A page larger than the window goes past it, so that its compressed bytes are held only while it is opened. */
  async #readLarge(scope: Scope, header: PageHeader): Promise<void> {
    const body = this.#allocateBody(scope, header);
    using temporary = scope.fork();
    const stored = this.#isPlain(header) ? body : temporary.allocate(Uint8Array, header.size);
    const buffered = this.#end - this.#start;
    stored.set(this.#window.subarray(this.#start, this.#end));
    await this.#source.read(stored.subarray(buffered), this.#chunk.offset + this.#fetched);
    this.#fetched += stored.length - buffered;
    this.#start = this.#end;
    this.#largeBody = this.#open(scope, header, stored, body);
  }

  #open(scope: Scope, header: PageHeader, stored: Uint8Array, body: Uint8Array): Uint8Array {
    if (header.checksum !== undefined) verify(header, pageChecksum(this.#scope, stored));
    if (this.#isPlain(header)) {
      if (stored !== body) body.set(stored);
      return body;
    }
    const levels = header.repetitionSize + header.definitionSize;
    if (levels > 0) body.set(stored.subarray(0, levels));
    const isWhole =
      levels > 0
        ? this.#codec.decompress(scope, stored.subarray(levels), body.subarray(levels))
        : this.#codec.decompress(scope, stored, body);
    if (!isWhole) throw damaged("a page does not decompress");
    return body;
  }

  #fill(bytes: number): Promise<void> | undefined {
    if (this.#end - this.#start >= bytes) return undefined;
    this.#window.copyWithin(0, this.#start, this.#end);
    this.#end -= this.#start;
    this.#start = 0;
    if (bytes > this.#window.length) this.#window = this.#scope.resize(this.#window, bytes);
    const length = Math.min(
      (this.#skipping ? bytes : this.#window.length) - this.#end,
      this.#chunk.size - this.#fetched,
    );
    const offset = this.#chunk.offset + this.#fetched;
    this.#end += length;
    this.#fetched += length;
    return this.#source.read(this.#window.subarray(this.#end - length, this.#end), offset);
  }
}
