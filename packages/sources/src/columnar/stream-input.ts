// Rows that can be read only once. The first job that needs them writes them to a scratch folder of their own, and
// every job reads them there.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { basename } from "node:path/posix";
import { setImmediate } from "node:timers/promises";
import { type Field, MiB, plainColumn, Semaphore, throwIfAborted, usageError } from "@millrace/core";
import {
  fingerprint,
  HeapKeeper,
  type Job,
  Scratch,
  type StoredFile,
  type StoredTable,
  type TableSource,
} from "@millrace/engine";
import { copyFile } from "../common/copy-file.ts";
import { type Batches, checkFields, writeOnThisThread } from "./memory-input.ts";
import { openParquet } from "./parquet-input.ts";

/** A row group, and the JavaScript values that are on their way to it. */
const WRITER = { owner: "reading the stream", processBytes: 32 * MiB, threadBytes: 0 };
/** A file's footer is held until the file ends. */
const FILE_GROUPS = 64;

export interface RowStream {
  readonly fields: readonly Field[];
  readonly warnings: readonly string[];
  /** The next rows, or undefined at the end. Those before must have been read. */
  next(): Promise<Batches | undefined>;
  close(): Promise<void>;
}

/** The rows so far, under one `scratch` setting. */
interface Copy {
  readonly scratch: Scratch;
  readonly files: StoredFile[];
}

class Spool {
  readonly id = fingerprint(randomUUID());
  readonly #stream: RowStream;
  readonly #copies = new Map<string | undefined, Copy>();
  #latest: Copy | undefined;
  #rows = 0;
  #isWhole = false;
  /** Rows that were asked for and are not yet written. A job that is stopped leaves them to the next. */
  #pending: Promise<Batches | undefined> | undefined;
  /** Rows went missing or the Dataset was disposed of, so no later job may take the rest for the whole. */
  #failure: { readonly error: unknown } | undefined;
  /** One job at a time reads the stream. */
  readonly #reading = new Semaphore();

  constructor(stream: RowStream) {
    this.#stream = stream;
  }

  get wholeRows(): number | undefined {
    return this.#isWhole && !this.#failure ? this.#rows : undefined;
  }

  materialize(job: Job, wantedRows = Number.POSITIVE_INFINITY): Promise<StoredTable> {
    return this.#reading.run(() => this.#materialize(job, wantedRows));
  }

  async dispose(): Promise<void> {
    this.#failure = { error: usageError("This Dataset was disposed of. Make another with Dataset.from.") };
    // Waits for the job that is reading, which stops at the failure.
    await this.#reading.run(() => {});
    for (const { scratch } of this.#copies.values()) await scratch.remove();
    this.#copies.clear();
    const closing = this.#stream.close();
    // A generator that is still waiting for its source closes only after that.
    if (this.#pending) closing.catch(() => {});
    else await closing;
  }

  async #materialize(job: Job, wantedRows: number): Promise<StoredTable> {
    this.#check(job);
    const { scratch, files } = await this.#copyFor(job);
    const wantsMore = () => !this.#isWhole && this.#rows < wantedRows && !job.signal.aborted && !this.#failure;
    if (wantsMore()) {
      await job.reserve(WRITER);
      job.meter.showProgress("read the stream");
    }
    try {
      while (wantsMore() && (await this.#peek(job)))
        files.push(await this.#write(job, `${scratch.folder}/tables/${files.length}.parquet`, wantsMore));
    } catch (error) {
      this.#failure = { error };
      await this.#stream.close().catch(() => {});
    }
    this.#check(job);
    if (files.length === 0) return { files: [], rowBytes: new Map() };
    const refs = files.map(({ ref }) => ref);
    return { ...(await openParquet(job.store, refs)).table, files: [...files] };
  }

  #check(job: Job): void {
    if (this.#failure) throw this.#failure.error;
    throwIfAborted(job.signal);
  }

  /** The next rows. Undefined at the end, or if the job is stopped first. */
  async #peek({ signal }: Job): Promise<Batches | undefined> {
    this.#pending ??= this.#stream.next().then((batches) => {
      this.#isWhole = batches === undefined;
      return batches;
    });
    const waiting = new AbortController();
    const stopped = once(signal, "abort", { signal: waiting.signal }).then(
      () => undefined,
      () => undefined,
    );
    return Promise.race([this.#pending, stopped]).finally(() => waiting.abort());
  }

  #write(job: Job, uri: string, wantsMore: () => boolean): Promise<StoredFile> {
    const heap = HeapKeeper.forMainThread(job.runtime.settings.memoryBytes);
    return writeOnThisThread(job, uri, this.#stream.fields, async (sink, scope) => {
      while (wantsMore() && sink.file.groupRows.length < FILE_GROUPS) {
        const batches = await this.#peek(job);
        if (!batches) return;
        this.#pending = undefined;
        for (const { rows, columns } of batches(scope)) {
          await sink.append(columns);
          this.#rows += rows;
        }
        scope.reset();
        heap.check();
        // A stream that never waits would starve timers: the renewal of leases, and the caller's own.
        await setImmediate();
      }
    });
  }

  /** A job that names its scratch may be on a cluster, whose workers can read no other. */
  async #copyFor({ runtime: { store, settings }, signal }: Job): Promise<Copy> {
    if (settings.scratch === undefined && this.#latest) return this.#latest;
    let copy = this.#copies.get(settings.scratch);
    if (!copy) {
      copy = { scratch: await Scratch.open(store, settings.scratch, this.id, signal), files: [] };
      copy.scratch.holdUntilExit();
      this.#copies.set(settings.scratch, copy);
    }
    for (const file of this.#latest?.files.slice(copy.files.length) ?? []) {
      throwIfAborted(signal);
      const ref = await copyFile(store, file.ref, `${copy.scratch.folder}/tables/${basename(file.ref.uri)}`);
      copy.files.push({ ...file, ref: { ...file.ref, ...ref } });
    }
    this.#latest = copy;
    return copy;
  }
}

export function streamInput(stream: RowStream): { readonly input: TableSource; dispose(): Promise<void> } {
  const spool = new Spool(stream);
  const input: TableSource = {
    schema: checkFields(stream.fields).map(plainColumn),
    files: [],
    warnings: stream.warnings,
    identity: spool.id,
    conversion: "read the stream",
    isUnsized: true,
    get rows() {
      return spool.wholeRows;
    },
    materialize: (job, wantedRows) => spool.materialize(job, wantedRows),
  };
  return { input, dispose: () => spool.dispose() };
}
