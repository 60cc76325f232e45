import { dataError, formatSize, MiB, messageOf } from "@millrace/core";
import {
  ChangedError,
  type ObjectInfo,
  type ObjectReader,
  type ObjectStore,
  type ObjectWriter,
} from "./object-store.ts";

const MAX_DOCUMENT_BYTES = 256 * MiB;
const MAX_REREADS = 5;

export async function withReader<T>(
  store: ObjectStore,
  info: ObjectInfo,
  read: (reader: ObjectReader) => T | Promise<T>,
): Promise<T> {
  const reader = await store.open(info);
  try {
    return await read(reader);
  } finally {
    // If the object changed, that is the cause of whatever else went wrong, and so the error to report.
    await reader.close();
  }
}

/** Commits the object if `write` succeeds, and discards it otherwise. */
export async function writeObject(
  store: ObjectStore,
  uri: string,
  write: (writer: ObjectWriter) => Promise<void>,
): Promise<ObjectInfo> {
  const writer = await store.create(uri);
  try {
    await write(writer);
    return await writer.commit();
  } catch (error) {
    await writer.abort().catch(() => {});
    throw error;
  }
}

/** Passes a range to `consume` a piece at a time, through the caller's buffer. */
export async function streamRange(
  reader: ObjectReader,
  offset: number,
  length: number,
  buffer: Uint8Array,
  consume: (piece: Uint8Array) => unknown,
): Promise<void> {
  for (let done = 0; done < length; done += buffer.length) {
    const piece = buffer.subarray(0, Math.min(buffer.length, length - done));
    await reader.read(piece, offset + done);
    await consume(piece);
  }
}

/** A small object's bytes, or undefined if there is none. One that is replaced meanwhile, as a lease is, is read again. */
export async function readBytes(store: ObjectStore, uri: string): Promise<Uint8Array | undefined> {
  for (let rereads = 0; ; rereads++) {
    try {
      return await readLatest(store, uri);
    } catch (error) {
      if (!(error instanceof ChangedError) || rereads === MAX_REREADS) throw error;
    }
  }
}

async function readLatest(store: ObjectStore, uri: string): Promise<Uint8Array | undefined> {
  const info = await store.stat(uri);
  if (!info) return undefined;
  if (info.size > MAX_DOCUMENT_BYTES) throw dataError(`${uri} has ${formatSize(info.size)}, too much to read whole.`);
  const bytes = new Uint8Array(info.size);
  await withReader(store, info, (reader) => reader.read(bytes, 0));
  return bytes;
}

/** Undefined if there is no such object. The caller vouches for the shape, or checks it. */
export async function readJson<T = unknown>(store: ObjectStore, uri: string): Promise<T | undefined> {
  const bytes = await readBytes(store, uri);
  try {
    return bytes && JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw dataError(`${uri} is not valid JSON: ${messageOf(error)}`);
  }
}

export const jsonBytes = (value: unknown, indent?: number): Uint8Array =>
  new TextEncoder().encode(`${JSON.stringify(value, null, indent)}\n`);

export const writeJson = (store: ObjectStore, uri: string, value: unknown, indent?: number): Promise<ObjectInfo> =>
  writeObject(store, uri, (writer) => writer.write([jsonBytes(value, indent)]));

export async function listAll(store: ObjectStore, folder: string, prefix?: string): Promise<ObjectInfo[]> {
  const objects: ObjectInfo[] = [];
  for await (const info of store.list(folder, prefix)) objects.push(info);
  return objects;
}

/** Each request to object storage waits far longer than it works, so this many small ones go at once. */
const REQUESTS_AT_ONCE = 16;

/** Works on several items at a time. After a failure it starts no more, and rejects once the others have ended. */
export async function eachAtOnce<Item>(
  items: Iterable<Item>,
  work: (item: Item) => Promise<unknown>,
  most = REQUESTS_AT_ONCE,
): Promise<void> {
  const waiting = [...items].reverse();
  const failures: unknown[] = [];
  async function drain(): Promise<void> {
    while (waiting.length > 0 && failures.length === 0)
      await work(waiting.pop()!).catch((error) => failures.push(error));
  }
  await Promise.all(Array.from({ length: most }, drain));
  if (failures.length > 0) throw failures[0];
}
