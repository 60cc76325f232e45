import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { rm } from "node:fs/promises";
import { KiB, MillraceError, messageOf, sumOf } from "@millrace/core";
import {
  ChangedError,
  type ObjectInfo,
  type ObjectReader,
  type ObjectStore,
  type ObjectWriter,
} from "../object-store.ts";
import { joinUri, nameOf, parentOf } from "../uri.ts";
import { isGroupFolder, makeFolder } from "./group-folders.ts";

const REASONS: Readonly<Record<string, string>> = {
  ENOSPC: "the disk is full. Free some space, or choose another location",
  EDQUOT: "the disk quota is used up. Free some space, or choose another location",
  EFBIG: "the file would pass the limit on file size",
  EACCES: "permission is denied",
  EPERM: "permission is denied",
  EROFS: "the file system is read-only",
  ENOENT: "it does not exist",
  ENOTDIR: "part of the path is a file, not a folder",
  EEXIST: "part of the path is a file, not a folder",
  EISDIR: "it is a folder",
  EMFILE: "too many files are open. Raise the limit with ulimit -n",
};

const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? "";

function failureOf(action: string, path: string, cause: unknown): MillraceError {
  if (cause instanceof MillraceError) return cause;
  const reason = REASONS[codeOf(cause)] ?? messageOf(cause);
  return new MillraceError("storage", `Cannot ${action} ${path}: ${reason}.`, { cause });
}

function attempt<T>(action: string, path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw failureOf(action, path, error);
  }
}

function infoOf(uri: string, stats: fs.BigIntStats): ObjectInfo {
  return { uri, size: Number(stats.size), version: `${stats.size}-${stats.mtimeNs}-${stats.ino}` };
}

function statIfPresent(path: string): fs.BigIntStats | undefined {
  return attempt("read", path, () => {
    try {
      return fs.statSync(path, { bigint: true, throwIfNoEntry: false });
    } catch (error) {
      if (["ENOTDIR", "ENAMETOOLONG"].includes(codeOf(error))) return undefined;
      throw error;
    }
  });
}

function* walk(
  folder: string,
  ancestors: readonly bigint[],
  prefix = "",
  above: readonly string[] = [],
): Generator<ObjectInfo> {
  const entries = () => (fs.existsSync(folder) ? fs.readdirSync(folder, { withFileTypes: true }) : []);
  for (const entry of attempt("list", folder, entries)) {
    if (!entry.name.startsWith(prefix)) continue;
    const path = joinUri(folder, entry.name);
    const stats = statIfPresent(path);
    const links = entry.isSymbolicLink() ? [...above, path] : above;
    if (stats?.isFile()) yield links.length > 0 ? { ...infoOf(path, stats), links } : infoOf(path, stats);
    // Links are followed, but not round in a circle.
    else if (stats?.isDirectory() && !ancestors.includes(stats.ino))
      yield* walk(path, [...ancestors, stats.ino], "", links);
  }
}

function openReader(info: ObjectInfo): ObjectReader {
  const { uri } = info;
  const descriptor = attempt("read", uri, () => fs.openSync(uri, "r"));
  const closeIfChanged = (alwaysClose: boolean) => {
    const same = infoOf(uri, fs.fstatSync(descriptor, { bigint: true })).version === info.version;
    if (alwaysClose || !same) fs.closeSync(descriptor);
    if (!same) throw new ChangedError(uri);
  };
  closeIfChanged(false);
  return {
    info,
    read(target, offset) {
      try {
        for (let done = 0; done < target.length; ) {
          const count = fs.readSync(descriptor, target, done, target.length - done, offset + done);
          if (count === 0) throw new ChangedError(uri);
          done += count;
        }
        return undefined;
      } catch (error) {
        return Promise.reject(failureOf("read", uri, error));
      }
    },
    close: async () => closeIfChanged(true),
  };
}

const LEAST_POOLED_BYTES = 256 * KiB;

/** The main thread has other work meanwhile, such as hashing the next table of a workflow that it saves. */
const goesToPool = (parts: readonly Uint8Array[]): boolean =>
  sumOf(parts, ({ length }) => length) >= LEAST_POOLED_BYTES &&
  process.getBuiltinModule("node:worker_threads").isMainThread;

/** Writes under a hidden name beside the target, so that publishing is one rename or link. */
class PendingFile implements ObjectWriter {
  readonly #uri: string;
  readonly #temporary: string;
  #descriptor: number | undefined;
  #isRenamed = false;

  constructor(uri: string) {
    this.#uri = uri;
    this.#temporary = joinUri(parentOf(uri), `.${nameOf(uri).slice(0, 64)}.${randomUUID().slice(-12)}.tmp`);
    this.#descriptor = attempt("write", uri, () => {
      if (!fs.existsSync(parentOf(uri))) makeFolder(parentOf(uri));
      const descriptor = fs.openSync(this.#temporary, "wx");
      const { mode } = fs.fstatSync(descriptor);
      if (!(mode & fs.constants.S_IRGRP) && isGroupFolder(parentOf(uri)))
        fs.fchmodSync(descriptor, mode | fs.constants.S_IRGRP);
      return descriptor;
    });
  }

  async write(parts: readonly Uint8Array[]): Promise<void> {
    const pooled = goesToPool(parts) ? await this.#writeInPool(parts) : undefined;
    attempt("write", this.#uri, () => {
      let written = pooled ?? (parts.length > 0 ? fs.writevSync(this.#descriptor!, parts) : 0);
      // A short write is finished part by part, which also brings out its cause.
      for (const part of parts) {
        while (written < part.length) written += fs.writeSync(this.#descriptor!, part, written);
        written -= part.length;
      }
    });
  }

  async commit(): Promise<ObjectInfo> {
    return attempt("write", this.#uri, () => {
      this.#close();
      const info = infoOf(this.#uri, fs.statSync(this.#temporary, { bigint: true }));
      fs.renameSync(this.#temporary, this.#uri);
      this.#isRenamed = true;
      return info;
    });
  }

  commitIfAbsent(): boolean {
    return attempt("write", this.#uri, () => {
      this.#close();
      try {
        fs.linkSync(this.#temporary, this.#uri);
      } catch (error) {
        if (codeOf(error) === "EEXIST") return false;
        // Some file systems have no hard links. There a reader may briefly see part of the file.
        fs.copyFileSync(this.#temporary, this.#uri, fs.constants.COPYFILE_EXCL);
      }
      return true;
    });
  }

  async abort(): Promise<void> {
    this.#close();
    if (!this.#isRenamed && fs.existsSync(this.#temporary)) fs.unlinkSync(this.#temporary);
  }

  #writeInPool(parts: readonly Uint8Array[]): Promise<number> {
    return new Promise((resolve, reject) =>
      fs.writev(this.#descriptor!, parts, (error, written) =>
        error ? reject(failureOf("write", this.#uri, error)) : resolve(written),
      ),
    );
  }

  #close(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

/** Nearly all calls are synchronous underneath: bulk I/O happens on worker threads, where that is the fastest way. */
export const localStore: ObjectStore = {
  async stat(uri) {
    const stats = statIfPresent(uri);
    return stats?.isFile() ? infoOf(uri, stats) : undefined;
  },
  async *list(folder, prefix) {
    const stats = statIfPresent(folder);
    if (stats?.isDirectory()) yield* walk(folder, [stats.ino], prefix);
  },
  open: async (info) => openReader(info),
  create: async (uri) => new PendingFile(uri),
  async createIfAbsent(uri, bytes) {
    const file = new PendingFile(uri);
    try {
      await file.write([bytes]);
      return file.commitIfAbsent();
    } finally {
      await file.abort();
    }
  },
  async move(from, to) {
    attempt("write", to, () => {
      makeFolder(parentOf(to));
      fs.renameSync(from, to);
    });
  },
  remove: async (uri) => attempt("remove", uri, () => fs.rmSync(uri, { force: true })),
  async removeFolder(folder, last) {
    const names = last && fs.existsSync(folder) ? attempt("list", folder, () => fs.readdirSync(folder)) : [];
    for (const name of names) if (name !== last) await localStore.removeFolder(joinUri(folder, name));
    await rm(folder, { recursive: true, force: true, maxRetries: 2 }).catch((error: unknown) => {
      throw failureOf("remove", folder, error);
    });
  },
};
