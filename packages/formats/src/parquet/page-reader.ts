import { crc32 } from "node:zlib";
import { dataError, formatSize, KiB, type Scope } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import type { Decompressor } from "./codecs.ts";
import { CODEC } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import type { Chunk } from "./footer.ts";
import { type PageHeader, PageHeaderParser } from "./page-header.ts";

function verify({ checksum }: PageHeader, found: number): void {
  if (checksum !== undefined && found !== checksum >>> 0) throw damaged("a page does not match its checksum");
}

/** Reads a column chunk's pages through a sliding window, so that memory follows the page and not the chunk. */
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

  get isAtStart(): boolean {
    return this.#remaining === this.#chunk.size;
  }

  /** Follow it with `body` or `skip`. If that is likely to be `skip`, no more than the header is fetched. */
  async header(maySkip = false): Promise<PageHeader> {
    this.#skipping ||= maySkip;
    for (let wanted = KiB; ; wanted *= 16) {
      const header = this.#headers.parse(this.#window.byteOffset + this.#start, this.#end - this.#start);
      if (header) {
        const expected = this.#chunk.headerChecksums?.[this.#headersRead++];
        if (expected !== undefined && crc32(this.buffered().subarray(0, header.length)) !== expected)
          throw damaged("a page's header does not match its checksum");
        this.#start += header.length;
        return this.#checked(header);
      }
      if (this.#end - this.#start >= Math.min(this.#remaining, LIMITS.pageHeaderBytes))
        throw damaged("a column chunk ends before its rows do");
      await this.#fill(Math.min(wanted, this.#remaining));
    }
  }

  /** The stored pages that are in the window, the last perhaps in part. `pass` moves past whole ones. */
  buffered(): Uint8Array {
    return this.#window.subarray(this.#start, this.#end);
  }

  pass(bytes: number): void {
    this.#start += bytes;
  }

  skip({ size }: PageHeader): void {
    const buffered = Math.min(size, this.#end - this.#start);
    this.#start += buffered;
    this.#fetched += size - buffered;
    this.#skipping = true;
  }

  /** The page's contents, verified and decompressed into `scope`. */
  async body(scope: Scope, header: PageHeader): Promise<Uint8Array> {
    const { size } = header;
    this.#skipping = false;
    const body = scope.allocate(Uint8Array, this.#isPlain(header) ? size : header.uncompressedSize);
    if (size > this.#window.length) return this.#readLarge(scope, header, body);
    if (size > this.#end - this.#start) await this.#fill(size);
    this.#start += size;
    return this.#open(scope, header, this.#window.subarray(this.#start - size, this.#start), body);
  }

  /** Passes on the rest of the chunk as it is stored. A page is written before it is verified, but a bad one throws. */
  async copy(write: (parts: readonly Uint8Array[]) => Promise<void>): Promise<void> {
    while (this.#remaining > 0) {
      const header = await this.header();
      let parts = [this.#window.slice(this.#start - header.length, this.#start)] as Uint8Array[];
      let checksum = 0;
      for (let left = header.size; left > 0 || parts.length > 0; parts = []) {
        await this.#fill(Math.min(left, this.#window.length));
        const part = this.buffered().subarray(0, left);
        checksum = crc32(part, checksum);
        await write([...parts, part]);
        this.#start += part.length;
        left -= part.length;
      }
      verify(header, checksum);
    }
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #checked(header: PageHeader): PageHeader {
    const { size, uncompressedSize } = header;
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

  #isPlain({ compressed, size, repetitionSize, definitionSize }: PageHeader): boolean {
    return !compressed || size === repetitionSize + definitionSize || this.#chunk.codec === CODEC.none;
  }

  /** A page larger than the window goes past it, so that its compressed bytes are held only while it is opened. */
  async #readLarge(scope: Scope, header: PageHeader, body: Uint8Array): Promise<Uint8Array> {
    using temporary = scope.fork();
    const stored = this.#isPlain(header) ? body : temporary.allocate(Uint8Array, header.size);
    const buffered = this.#end - this.#start;
    stored.set(this.#window.subarray(this.#start, this.#end));
    await this.#source.read(stored.subarray(buffered), this.#chunk.offset + this.#fetched);
    this.#fetched += stored.length - buffered;
    this.#start = this.#end;
    return this.#open(scope, header, stored, body);
  }

  #open(scope: Scope, header: PageHeader, stored: Uint8Array, body: Uint8Array): Uint8Array {
    if (header.checksum !== undefined) verify(header, crc32(stored));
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

  async #fill(bytes: number): Promise<void> {
    if (this.#end - this.#start >= bytes) return;
    this.#window.copyWithin(0, this.#start, this.#end);
    this.#end -= this.#start;
    this.#start = 0;
    if (bytes > this.#window.length) this.#window = this.#scope.resize(this.#window, bytes);
    const length = Math.min(
      (this.#skipping ? bytes : this.#window.length) - this.#end,
      this.#chunk.size - this.#fetched,
    );
    await this.#source.read(this.#window.subarray(this.#end, this.#end + length), this.#chunk.offset + this.#fetched);
    this.#end += length;
    this.#fetched += length;
  }
}
