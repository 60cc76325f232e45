import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { formatSize, MiB, usageError } from "@millrace/core";
import type { ObjectInfo, ObjectWriter } from "../object-store.ts";
import type { Location, Upload } from "./backend.ts";
import { uploadPool } from "./blocks.ts";
import type { Client } from "./client.ts";
import { Part } from "./part.ts";
import { type Attempt, hasStatus } from "./retry.ts";

/** S3 takes 10,000 parts of at least 5 MiB. Doubling every thousand reaches 4.8 TiB; GCS wants multiples of 256 KiB. */
const growingPartBytes = (sent: number): number => 5 * MiB * 2 ** Math.floor(sent / 1000);
const MOST_PARTS = 10_000;
/** One connection is slower than the thread that fills the parts. */
const MOST_PARTS_IN_FLIGHT = 4;

/** Sends a small object in one request, and a larger one in parts as they fill: while the next is written, if memory allows. */
export class RemoteWriter implements ObjectWriter {
  readonly #client: Client;
  readonly #at: Location;
  readonly #tag = randomUUID();
  #part = new Part(1);
  #upload: Upload | undefined;
  #starting: Promise<Upload> | undefined;
  /** The parts that have been handed over and not yet waited for, oldest first. */
  readonly #sending: Promise<void>[] = [];
  #partsOnTheirWay = 0;
  #size = 0;

  constructor(client: Client, at: Location) {
    this.#client = client;
    this.#at = at;
  }

  async write(arrays: readonly Uint8Array[]): Promise<void> {
    for (let bytes of arrays) {
      this.#size += bytes.length;
      while (bytes.length > 0) {
        // A full part waits for one more byte, so that the last part is never empty.
        if (this.#part.length === this.#partBytes) await this.#nextPart();
        const piece = bytes.subarray(0, this.#partBytes - this.#part.length);
        this.#part.append(piece);
        bytes = bytes.subarray(piece.length);
      }
    }
    // The caller computes between writes without yielding, so this is the socket's only chance to make progress.
    if (this.#partsOnTheirWay > 0) await nextTurn();
  }

  async commit(): Promise<ObjectInfo> {
    if (this.#starting && this.#client.backend.takesPartsInAnyOrder) this.#handOver(this.#part);
    await Promise.all(this.#sending);
    const version = await this.#call((attempt) => this.#publish(attempt, false));
    this.#upload = undefined;
    this.#part.release();
    return { uri: this.#at.uri, size: this.#size, version };
  }

  /** For an object of one part. Follow it with `abort`, which frees that part. */
  commitIfAbsent(bytes: Uint8Array): Promise<boolean> {
    this.#part.append(bytes);
    return this.#call(async (attempt) => {
      try {
        await this.#publish(attempt, true);
        return true;
      } catch (error) {
        if (hasStatus(error, 412)) return false;
        throw error;
      }
    });
  }

  async abort(): Promise<void> {
    await Promise.allSettled(this.#sending);
    const upload = this.#upload;
    this.#upload = undefined;
    this.#part.release();
    // Parts that stay behind are invisible, and whatever led to this matters more than that they do.
    if (upload) await this.#call((attempt) => upload.abort(attempt)).catch(() => {});
  }

  get #partBytes(): number {
    return this.#client.backend.partBytes ?? growingPartBytes(this.#part.number - 1);
  }

  async #publish(attempt: Attempt, ifAbsent: boolean): Promise<string> {
    const tag = this.#tag;
    try {
      return await (this.#upload?.finish(this.#part, attempt) ??
        this.#client.backend.put(this.#at, this.#part, { tag, ifAbsent }, attempt));
    } catch (error) {
      // The object is there, or the upload is not: both are also what follows a success whose answer was lost.
      if (!hasStatus(error, 404, 412)) throw error;
      // This has its own tries, since MinIO drops the connection after a refusal, without saying that it will.
      attempt.bePatient();
      const present = await this.#call((asking) => this.#client.head(this.#at, asking));
      if (present?.tag === tag) return present.version;
      throw error;
    }
  }

  async #nextPart(): Promise<void> {
    const full = this.#part;
    if (full.number === MOST_PARTS)
      throw usageError(
        `${this.#at.uri} needs more than ${MOST_PARTS} parts of ${formatSize(this.#partBytes)}. Raise MILLRACE_S3_PART_SIZE.`,
      );
    const most = this.#client.backend.takesPartsInAnyOrder ? MOST_PARTS_IN_FLIGHT : 1;
    if (this.#sending.length === most) await this.#waitForOldest();
    this.#handOver(full);
    this.#part = new Part(full.number + 1);
    while (this.#sending.length > 0 && uploadPool.availableBytes < this.#partBytes) await this.#waitForOldest();
  }

  /** A part that failed stays in the list, so that the object can never be committed without it. */
  async #waitForOldest(): Promise<void> {
    await this.#sending[0];
    void this.#sending.shift();
  }

  #handOver(part: Part): void {
    this.#partsOnTheirWay++;
    const sent = this.#send(part).finally(() => {
      part.release();
      this.#partsOnTheirWay--;
    });
    // A failure is reported by a later part, or by `commit`.
    sent.catch(() => {});
    this.#sending.push(sent);
  }

  async #send(part: Part): Promise<void> {
    this.#starting ??= this.#call((attempt) => this.#client.backend.startUpload(this.#at, this.#tag, attempt));
    const upload = await this.#starting;
    this.#upload = upload;
    await this.#call((attempt) => upload.send(part, attempt));
  }

  #call<T>(work: (attempt: Attempt) => Promise<T>): Promise<T> {
    return this.#client.call("write", this.#at, work);
  }
}
