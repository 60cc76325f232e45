import { begun, type Field, KiB } from "@millrace/core";
import {
  type Footer,
  type ParquetField,
  type ParquetFile,
  readFooter,
  withInt96Unit,
  withMappedFields,
} from "@millrace/formats";
import { type ByteRange, type ObjectStore, schemeOf } from "@millrace/storage";
import type { FileRef, Slice } from "./stored-table.ts";

/** Nothing reserves the cache. Beyond its least size, it uses the safety margin that the memory budget keeps. */
const FOOTER_CACHE = { leastBytes: 512 * KiB, arenaShare: 1 / 512 };
const FILES_AHEAD = 6;
const MOST_OPEN_FILES = 32;
/** Files with larger footers are open one at a time. */
const SMALL_FOOTER_BYTES = 32 * KiB;

/** How many a planner may read side by side. Those of wide files are large, and are held one at a time. */
export const footersAtOnce = (columns: number): number => (columns < 500 ? 16 : 1);

/** How many footers like this one surely stay in the cache together, even if the others are twice its size. */
export const cachedFooters = ({ size }: Footer): number => Math.max(1, Math.floor(FOOTER_CACHE.leastBytes / 2 / size));

/** A thread's recent footers, and always its last: tasks that split a file by columns all need the same one. */
export class FooterCache {
  readonly #footers = new Map<string, Footer>();
  readonly #mostBytes: number;
  #bytes = 0;

  constructor(arenaBytes = 0) {
    this.#mostBytes = Math.max(FOOTER_CACHE.leastBytes, arenaBytes * FOOTER_CACHE.arenaShare);
  }

  async get(ref: FileRef, read: () => Promise<Footer>): Promise<Footer> {
    const key = `${ref.version} ${ref.uri}`;
    const known = this.#footers.get(key);
    if (known) return known;
    for (const [oldest, { size }] of this.#footers) {
      if (this.#bytes <= this.#mostBytes) break;
      this.#footers.delete(oldest);
      this.#bytes -= size;
    }
    const footer = await read();
    this.#footers.set(key, footer);
    this.#bytes += footer.size;
    return footer;
  }
}

export function fieldOf(
  footer: Footer,
  { renames, mapping }: FileRef,
  { name, type }: Field,
): ParquetField | undefined {
  const place = mapping && Object.hasOwn(mapping, name) ? mapping[name] : undefined;
  if (place === null) return undefined;
  const [spelling = name] = renames?.find(([alias, column]) => column === name && footer.field(alias)) ?? [];
  const field = footer.field(place?.stored ?? spelling);
  return field && withInt96Unit(place?.fields ? withMappedFields(field, place.fields) : field, type);
}

function chunksOf(footer: Footer, ref: FileRef, columns: readonly Field[], groups: readonly number[]): ByteRange[] {
  const leaves = columns.flatMap((column) => fieldOf(footer, ref, column)?.leaves ?? []);
  return groups.flatMap((group) =>
    leaves.map(({ index }) => footer.chunk(group, index)).map(({ offset, size }) => ({ offset, length: size })),
  );
}

interface OpenFile {
  readonly opening: Promise<ParquetFile>;
  /** The chunks that its reader has been told of and no scan has begun, by their offsets. */
  readonly unread: Map<number, ByteRange>;
  isUsed: boolean;
}

interface PlannedFile {
  readonly ref: FileRef;
  readonly position: number;
  readonly groups: number[];
}

/**
 * The files that a scanner has open. On a local disk that is the last one. In object storage each request waits, so the
 * next few files that a task will read are opened ahead, and their readers are told of all the chunks that it wants.
 */
export class OpenFiles {
  readonly #store: ObjectStore;
  readonly #footers: FooterCache;
  readonly #open = new Map<string, OpenFile>();
  #planned = new Map<string, PlannedFile>();
  #order: PlannedFile[] = [];
  #columns: readonly Field[] = [];
  /** The first planned file that has never been opened. */
  #next = 0;
  /** The last file that was asked for, if it is on a disk and still open. */
  #ready: ParquetFile | undefined;

  constructor(store: ObjectStore, footers: FooterCache) {
    this.#store = store;
    this.#footers = footers;
  }

  /** Says what the scans to come will read in all. It changes only when bytes are fetched. */
  plan(columns: readonly Field[], slices: readonly Slice[]): void {
    const planned = new Map<string, PlannedFile>();
    for (const { file: ref, group, start } of slices) {
      if (start > 0 || !schemeOf(ref.uri)) continue;
      if (!planned.has(ref.uri)) planned.set(ref.uri, { ref, position: planned.size, groups: [] });
      planned.get(ref.uri)!.groups.push(group);
    }
    [this.#planned, this.#order, this.#columns, this.#next] = [planned, [...planned.values()], columns, 0];
  }

  async open(ref: FileRef): Promise<ParquetFile> {
    const entry = this.#open.get(ref.uri) ?? this.#start(ref);
    entry.isUsed = true;
    const file = await entry.opening;
    const isSmall = file.footer.size <= SMALL_FOOTER_BYTES;
    for (const [uri, other] of this.#open) {
      const isWanted = isSmall && (!other.isUsed || other.unread.size > 0) && this.#open.size <= MOST_OPEN_FILES;
      if (other !== entry && !isWanted) await this.#close(uri, other);
    }
    const position = this.#planned.get(ref.uri)?.position;
    if (position !== undefined && isSmall) this.#openUpTo(position + 1, position + 1 + FILES_AHEAD);
    this.#ready = file.reader.expect ? undefined : file;
    return file;
  }

  /** The file of a scan, if `openToScan` would have nothing to do. */
  readyToScan({ file }: Slice): ParquetFile | undefined {
    return this.#ready?.reader.info.uri === file.uri ? this.#ready : undefined;
  }

  /** Opens the file of a scan, and makes sure that its reader knows of the scan's chunks. */
  async openToScan(columns: readonly Field[], { file: ref, group }: Slice): Promise<ParquetFile> {
    const file = await this.open(ref);
    if (!file.reader.expect) return file;
    const { unread } = this.#open.get(ref.uri)!;
    const chunks = chunksOf(file.footer, ref, columns, [group]);
    const areKnown = chunks.map(({ offset }) => unread.delete(offset)).every(Boolean);
    if (!areKnown) file.reader.expect([...chunks, ...unread.values()]);
    return file;
  }

  /** Fails if a file changed while it was read. */
  async close(): Promise<void> {
    const closed = await Promise.allSettled([...this.#open].map(([uri, entry]) => this.#close(uri, entry)));
    for (const outcome of closed) if (outcome.status === "rejected") throw outcome.reason;
  }

  #openUpTo(first: number, end: number): void {
    for (const { ref } of this.#order.slice(Math.max(first, this.#next), end))
      if (!this.#open.has(ref.uri)) this.#start(ref);
    this.#next = Math.max(this.#next, end);
  }

  #start(ref: FileRef): OpenFile {
    const unread = new Map<number, ByteRange>();
    // A failure is reported to the scan that needs the file.
    const entry = { opening: begun(this.#read(ref, unread)), unread, isUsed: false };
    this.#open.set(ref.uri, entry);
    return entry;
  }

  async #read(ref: FileRef, unread: OpenFile["unread"]): Promise<ParquetFile> {
    const [columns, groups] = [this.#columns, this.#planned.get(ref.uri)?.groups.splice(0) ?? []];
    const reader = await this.#store.open(ref);
    try {
      const footer = await this.#footers.get(ref, () => readFooter(reader, ref.seal));
      if (groups.length === 0) return { reader, footer };
      for (const chunk of chunksOf(footer, ref, columns, groups)) unread.set(chunk.offset, chunk);
      reader.expect?.([...unread.values()], true);
      return { reader, footer };
    } catch (error) {
      await reader.close();
      throw error;
    }
  }

  async #close(uri: string, { opening }: OpenFile): Promise<void> {
    this.#open.delete(uri);
    if (this.#ready?.reader.info.uri === uri) this.#ready = undefined;
    await (await opening.catch(() => undefined))?.reader.close();
  }
}
