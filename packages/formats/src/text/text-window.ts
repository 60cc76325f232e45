import { isUtf8 } from "node:buffer";
import { type Arena, formatSize, MiB, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import type { ByteSource } from "./byte-source.ts";

/** No row may be longer, however much memory there is. */
const MOST_ROW_BYTES = 16 * MiB;

export const isLineEnd = (byte: number): boolean => byte === 10 || byte === 13;

/** Something wrong with the text. Only the caller knows on which line of the file the window began. */
export class TextFault extends Error {
  /** How many lines come before the faulty one, from where the window began. */
  readonly linesBefore: number;

  constructor(message: string, linesBefore: number) {
    super(message);
    this.linesBefore = linesBefore;
  }
}

/** A row that is longer than the window may grow, but need not be past the limit for every row. */
export class LongRowFault extends TextFault {}

/** The next part of a text, in the arena. It grows until it holds a whole row. */
export class TextWindow implements AsyncDisposable {
  /** The position of `bytes` in the whole text. */
  offset: number;
  /** The lines consumed so far. */
  lines = 0;
  /** Whether nothing follows `bytes`. */
  isFinal = false;
  readonly #source: ByteSource;
  readonly #scope: Scope;
  readonly #mostBytes: number;
  #buffer: Uint8Array;
  #start = 0;
  #end = 0;
  #filled = 0;

  constructor(arena: Arena, source: ByteSource, offset: number, size: number, mostBytes = MOST_ROW_BYTES) {
    this.offset = offset;
    this.#mostBytes = Math.floor(Math.min(mostBytes, MOST_ROW_BYTES));
    this.#source = source;
    this.#scope = arena.open("the text reader");
    this.#buffer = this.#scope.allocate(Uint8Array, size);
  }

  /** What is not yet consumed. Line ends at its end are held back, so that those which end a file make no rows. */
  get bytes(): Buffer {
    return Buffer.from(this.#scope.arena.buffer, this.#buffer.byteOffset + this.#start, this.#end - this.#start);
  }

  get isDone(): boolean {
    return this.isFinal && this.#start === this.#end;
  }

  /** Whether it can hold no more until something is consumed. */
  get isAtLimit(): boolean {
    return this.#start === 0 && this.#filled >= this.#mostBytes;
  }

  /** Reads on. If nothing was consumed since the last time, it makes the window larger. */
  async fill(): Promise<void> {
    if (this.isFinal) return;
    if (this.#start === 0 && this.#filled === this.#buffer.length) this.#grow();
    const buffer = this.#buffer.copyWithin(0, this.#start, this.#filled);
    const kept = this.#filled - this.#start;
    this.#filled = kept + (await this.#source.read(buffer.subarray(kept)));
    this.isFinal = this.#filled < buffer.length;
    this.#start = 0;
    this.#end = this.#filled;
    // DOS ended its files with Ctrl-Z.
    if (this.isFinal && buffer[this.#end - 1] === 26) this.#end--;
    while (this.#end > 0 && isLineEnd(buffer[this.#end - 1])) this.#end--;
  }

  consume(length: number): void {
    this.lines = this.linesBefore(length);
    this.#start += length;
    this.offset += length;
  }

  /** Moves to the start of the next line. */
  async skipLine(): Promise<void> {
    for (;;) {
      const { bytes } = this;
      const at = bytes.findIndex(isLineEnd);
      if (at >= 0) return this.consume(at + (bytes[at] === 13 && bytes[at + 1] === 10 ? 2 : 1));
      this.consume(bytes.length);
      if (this.isFinal) return;
      await this.fill();
    }
  }

  checkEncoding(length: number): void {
    const bytes = this.bytes.subarray(0, length);
    if (isUtf8(bytes)) return;
    const repaired = Buffer.from(bytes.toString());
    throw this.faultAt(
      bytes.findIndex((byte, at) => byte !== repaired[at]),
      "this is not UTF-8 text. Name the file's encoding, as in --encoding windows-1252.",
    );
  }

  linesBefore(position: number): number {
    return this.lines + kernelsOf(this.#scope).countLines(this.#buffer.byteOffset + this.#start, position);
  }

  faultAt(position: number, message: string, linesBelow = 0): TextFault {
    return new TextFault(message, this.linesBefore(Math.max(0, position)) + linesBelow);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#scope[Symbol.dispose]();
    await this.#source[Symbol.asyncDispose]();
  }

  #grow(): void {
    const most = this.#mostBytes;
    if (this.#buffer.length >= most) {
      const message = `the row is longer than the limit of ${formatSize(most)}. Look for a quote that is never closed.`;
      throw new (most < MOST_ROW_BYTES ? LongRowFault : TextFault)(message, this.lines);
    }
    this.#buffer = this.#scope.resize(this.#buffer, Math.min(most, 4 * this.#buffer.length));
  }
}
