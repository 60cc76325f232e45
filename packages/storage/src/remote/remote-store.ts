import { KiB, MillraceError, usageError } from "@millrace/core";
import type { ObjectInfo, ObjectReader, ObjectStore, ObjectWriter } from "../object-store.ts";
import { eachAtOnce, streamRange, withReader, writeObject } from "../objects.ts";
import { isWebUri, joinUri } from "../uri.ts";
import { type Backend, type Location, locationOf } from "./backend.ts";
import { Client } from "./client.ts";
import { ReadAheadReader } from "./read-ahead.ts";
import { RemoteWriter } from "./remote-writer.ts";
import { type Attempt, hasStatus } from "./retry.ts";

function objectAt(uri: string): Location {
  const at = locationOf(uri);
  if (at.key === "") throw usageError(`${uri} is a bucket. Add the name of an object to it.`);
  return at;
}

/** Everything that S3, GCS and web servers have in common. */
export class RemoteStore implements ObjectStore {
  readonly #backend: Backend;
  readonly #client: Client;

  constructor(backend: Backend) {
    this.#backend = backend;
    this.#client = new Client(backend);
  }

  async stat(uri: string): Promise<ObjectInfo | undefined> {
    const at = locationOf(uri);
    if (at.key === "") return undefined;
    const entry = await this.#client.call("read", at, (attempt) =>
      this.#client.head(at, attempt).catch(async (error: unknown) => {
        if (hasStatus(error, 403) && (await this.#isOnlyFolder(at, attempt))) return undefined;
        throw error;
      }),
    );
    return entry && { uri, size: entry.size, version: entry.version };
  }

  async *list(folder: string, prefix = ""): AsyncGenerator<ObjectInfo> {
    // Consoles make empty objects whose names end in a slash, to stand for folders.
    for await (const page of this.#pages(folder, prefix)) yield* page.filter(({ uri }) => !uri.endsWith("/"));
  }

  async open(info: ObjectInfo): Promise<ObjectReader> {
    return new ReadAheadReader(info, (destinations, cancel) => this.#client.fetch(info, destinations, cancel));
  }

  async create(uri: string): Promise<ObjectWriter> {
    return new RemoteWriter(this.#client, objectAt(uri));
  }

  async createIfAbsent(uri: string, bytes: Uint8Array): Promise<boolean> {
    const writer = new RemoteWriter(this.#client, objectAt(uri));
    try {
      return await writer.commitIfAbsent(bytes);
    } finally {
      await writer.abort();
    }
  }

  /** A copy and a removal: a crash between them leaves both objects, never neither. */
  async move(from: string, to: string): Promise<void> {
    const [source, target] = [objectAt(from), objectAt(to)];
    const entry = await this.#client.call("read", source, (attempt) => this.#client.head(source, attempt));
    if (!entry) throw new MillraceError("storage", `Cannot move ${from}: it does not exist.`);
    if (from === to) return;
    if (!(await this.#client.call("write", target, (attempt) => this.#backend.copy(source, entry, target, attempt))))
      await this.#copyThroughHere({ uri: from, size: entry.size, version: entry.version }, to);
    await this.remove(from);
  }

  async remove(uri: string): Promise<void> {
    const at = objectAt(uri);
    await this.#client.call("remove", at, (attempt) =>
      this.#backend.remove(at, attempt).catch((error: unknown) => {
        if (!hasStatus(error, 404)) throw error;
      }),
    );
  }

  async removeFolder(folder: string, last?: string): Promise<void> {
    const waiting: ObjectInfo[] = [];
    const isLast = ({ uri }: ObjectInfo) => last !== undefined && uri.startsWith(`${joinUri(folder, last)}/`);
    for await (const page of this.#pages(folder, "")) {
      waiting.push(...page.filter(isLast));
      await this.#removeAll(page.filter((object) => !isLast(object)));
    }
    await this.#removeAll(waiting);
  }

  /** 0 also if the bucket does not say, since asking needs a right that jobs do not. */
  async keptAfterRemoval(uri: string): Promise<number> {
    const at = locationOf(uri);
    return this.#client.call("read", at, async () => (await this.#backend.keptAfterRemoval?.(at)) ?? 0).catch(() => 0);
  }

  /** Objects of one bucket. Those that the server does not remove together go one by one, which also brings out why. */
  async #removeAll(objects: readonly ObjectInfo[]): Promise<void> {
    const places = objects.map(({ uri }) => objectAt(uri));
    const { removeTogether } = this.#backend;
    const left =
      removeTogether && places.length > 1
        ? await this.#client.call("remove", places[0], (attempt) => removeTogether(places, attempt))
        : places;
    await eachAtOnce(left, ({ uri }) => this.remove(uri));
  }

  /** Rights on `clicks/*` do not cover the key `clicks`, so asking whether that is an object is refused. */
  async #isOnlyFolder(at: Location, attempt: Attempt): Promise<boolean> {
    if (isWebUri(at.uri)) return false;
    const list = (key: string) =>
      this.#backend.list({ ...at, key }, undefined, attempt).catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
      });
    const [beside, within] = await Promise.all([list(at.key), list(`${at.key}/`)]);
    return within !== undefined && beside?.entries[0]?.key !== at.key;
  }

  async *#pages(folder: string, prefix: string): AsyncGenerator<ObjectInfo[]> {
    const root = locationOf(joinUri(folder, ""));
    const at = { ...root, key: root.key + prefix };
    let page: string | undefined;
    do {
      const { entries, next } = await this.#client.call("list", at, (attempt) => this.#backend.list(at, page, attempt));
      yield entries.map(({ key, size, version }) => ({ uri: root.uri + key.slice(root.key.length), size, version }));
      page = next;
    } while (page);
  }

  async #copyThroughHere(source: ObjectInfo, to: string): Promise<void> {
    const buffer = new Uint8Array(Math.min(source.size, 256 * KiB));
    await withReader(this, source, (reader) => {
      reader.expect?.([{ offset: 0, length: source.size }]);
      return writeObject(this, to, (sink) =>
        streamRange(reader, 0, source.size, buffer, (bytes) => sink.write([bytes])),
      );
    });
  }
}
