import { crc32 } from "node:zlib";
import { dataError, formatSize, KiB, type Scope } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import type { Decompressor } from "./codecs.ts";
import { CODEC, ENCODING, PAGE } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import type { Chunk } from "./footer.ts";
import { EndOfBytes, ThriftReader, type ThriftStruct } from "./thrift-reader.ts";

export interface PageHeader {
  readonly type: number;
  readonly size: number;
  readonly uncompressedSize: number;
  readonly checksum: number | undefined;
  /** Levels in a data page, entries in a dictionary, and 0 in a page of another kind. */
  readonly count: number;
  readonly encoding: number;
  /** The sizes of a v2 page's levels, which precede its values and are never compressed. */
  readonly repetitionSize: number;
  readonly definitionSize: number;
  readonly compressed: boolean;
  /** How a v1 page's levels are encoded. */
  readonly definitionEncoding: number;
  readonly repetitionEncoding: number;
}

function parseHeader(header: ThriftStruct): PageHeader {
  const type = header.count(1, "a page's type");
  const v1 = type === PAGE.data ? header.struct(5) : undefined;
  const v2 = type === PAGE.dataV2 ? header.struct(8) : undefined;
  const details = type === PAGE.dictionary ? header.struct(7) : (v1 ?? v2);
  if (!details && type !== 1) throw damaged("a page header is incomplete");
  return {
    type,
    size: header.count(3, "a page's size"),
    uncompressedSize: header.count(2, "a page's size"),
    checksum: header.number(4),
    count: details?.count(1, "a page's number of values") ?? 0,
    encoding: details?.count(v2 ? 4 : 2, "a page's encoding") ?? 0,
    definitionSize: v2?.count(5, "the size of a page's levels") ?? 0,
    repetitionSize: v2?.count(6, "the size of a page's levels") ?? 0,
    compressed: v2?.flag(7) ?? true,
    definitionEncoding: v1?.number(3) ?? ENCODING.rle,
    repetitionEncoding: v1?.number(4) ?? ENCODING.rle,
  };
}

/** Reads a column chunk's pages through a sliding window, so that memory follows the page and not the chunk. */
export class PageReader implements Disposable {
  readonly #source: ObjectReader;
  readonly #chunk: Chunk;
  readonly #codec: Decompressor;
  readonly #scope: Scope;
  #window: Uint8Array;
  /** The unread part of the window. */
  #start = 0;
  #end = 0;
  /** How far into the chunk the window reaches. */
  #fetched = 0;
  /** While pages are being passed over, only their headers are worth fetching. */
  #skipping = false;

  constructor(scope: Scope, source: ObjectReader, chunk: Chunk, codec: Decompressor, windowBytes: number) {
    this.#source = source;
    this.#chunk = chunk;
    this.#codec = codec;
    this.#scope = scope.fork();
    this.#window = this.#scope.allocate(Uint8Array, Math.min(chunk.size, windowBytes));
  }

  get #remaining(): number {
    return this.#chunk.size - this.#fetched + this.#end - this.#start;
  }

  /** Follow it with `body` or `skip`. */
  async header(): Promise<PageHeader> {
    for (let wanted = KiB; ; wanted *= 16) {
      await this.#fill(Math.min(wanted, this.#remaining));
      const thrift = new ThriftReader(this.#window.subarray(this.#start, this.#end));
      try {
        const header = parseHeader(thrift.struct());
        this.#start += thrift.position;
        return this.#checked(header);
      } catch (error) {
        if (!(error instanceof EndOfBytes)) throw error;
        if (wanted >= Math.min(this.#remaining, LIMITS.pageHeaderBytes))
          throw damaged("a column chunk ends before its rows do");
      }
    }
  }

  skip({ size }: PageHeader): void {
    const buffered = Math.min(size, this.#end - this.#start);
    this.#start += buffered;
    this.#fetched += size - buffered;
    this.#skipping = true;
  }

  /** The page's contents, verified and decompressed into `scope`. */
  async body(scope: Scope, header: PageHeader): Promise<Uint8Array> {
    this.#skipping = false;
    const levels = header.repetitionSize + header.definitionSize;
    const isPlain = !header.compressed || header.size === levels || this.#chunk.codec === CODEC.none;
    const isLarge = header.size > this.#window.length;
    using temporary = isLarge && !isPlain ? scope.fork() : undefined;
    const body = scope.allocate(Uint8Array, isPlain ? header.size : header.uncompressedSize);
    const stored = await (isLarge
      ? this.#readInto(temporary?.allocate(Uint8Array, header.size) ?? body)
      : this.#take(header.size));
    if (header.checksum !== undefined && crc32(stored) !== header.checksum >>> 0)
      throw damaged("a page does not match its checksum");
    if (stored !== body) body.set(isPlain ? stored : stored.subarray(0, levels));
    if (!isPlain && !this.#codec.decompress(scope, stored.subarray(levels), body.subarray(levels)))
      throw damaged("a page does not decompress");
    return body;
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

  async #take(size: number): Promise<Uint8Array> {
    await this.#fill(size);
    this.#start += size;
    return this.#window.subarray(this.#start - size, this.#start);
  }

  /** A page larger than the window goes past it, so that its compressed bytes are held only while it is opened. */
  async #readInto(target: Uint8Array): Promise<Uint8Array> {
    const buffered = this.#end - this.#start;
    target.set(this.#window.subarray(this.#start, this.#end));
    await this.#source.read(target.subarray(buffered), this.#chunk.offset + this.#fetched);
    this.#fetched += target.length - buffered;
    this.#start = this.#end;
    return target;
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
