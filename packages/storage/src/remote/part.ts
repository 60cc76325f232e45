import { createHash, randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { MillraceError, messageOf } from "@millrace/core";
import { uploadPool } from "./blocks.ts";
import type { Attempt } from "./retry.ts";

const { blockBytes } = uploadPool;

/** A file with no name, which cannot outlive the process. */
function openOverflow(): number {
  const path = join(tmpdir(), `millrace-part-${randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return descriptor;
}

/**
 * Bytes that are kept until the server has them, so that they can be sent again. What the thread's pool cannot hold
 * goes to a temporary file: any number of writers may be open, and S3 takes no part under 5 MiB.
 */
export class Part {
  /** Its place in the object, from 1. */
  readonly number: number;
  length = 0;
  readonly #blocks: Uint8Array[] = [];
  readonly #hash = createHash("md5");
  #overflow: number | undefined;

  constructor(number: number) {
    this.number = number;
  }

  /** In base64, as both clouds want it. */
  get md5(): string {
    return this.#hash.copy().digest("base64");
  }

  /** In base64. Few stores want it, so it is worked out only on demand. */
  crc32(attempt: Attempt): string {
    let sum = 0;
    for (const chunk of this.chunks(attempt)) sum = crc32(chunk, sum);
    const bytes = Buffer.alloc(4);
    bytes.writeUInt32BE(sum);
    return bytes.toString("base64");
  }

  append(bytes: Uint8Array): void {
    this.#hash.update(bytes);
    while (bytes.length > 0 && this.#overflow === undefined) {
      const used = this.length % blockBytes;
      const block = used > 0 ? this.#blocks.at(-1) : uploadPool.take();
      if (!block) break;
      if (used === 0) this.#blocks.push(block);
      const piece = bytes.subarray(0, blockBytes - used);
      block.set(piece, used);
      this.length += piece.length;
      bytes = bytes.subarray(piece.length);
    }
    if (bytes.length === 0) return;
    try {
      this.#overflow ??= openOverflow();
      writeFileSync(this.#overflow, bytes);
    } catch (cause) {
      const message = `Cannot hold an upload in ${tmpdir()}: ${messageOf(cause)}. Set TMPDIR to a folder with room.`;
      throw new MillraceError("storage", message, { cause });
    }
    this.length += bytes.length;
  }

  *chunks({ signal, touch }: Attempt, from = 0): Generator<Uint8Array> {
    const pooledBytes = this.#blocks.length * blockBytes;
    for (let position = from; position < this.length && !signal.aborted; ) {
      const start = position % blockBytes;
      const length = Math.min(blockBytes - start, this.length - position);
      touch();
      if (position < pooledBytes) yield this.#blocks[Math.floor(position / blockBytes)].subarray(start, start + length);
      else {
        const chunk = new Uint8Array(length);
        readSync(this.#overflow!, chunk, 0, length, position - pooledBytes);
        yield chunk;
      }
      position += length;
    }
  }

  release(): void {
    for (const block of this.#blocks.splice(0)) uploadPool.give(block);
    if (this.#overflow !== undefined) closeSync(this.#overflow);
    this.#overflow = undefined;
    this.length = 0;
  }
}
