// Snappy and LZ4 blocks, decoded through a small window. This is many times slower than the kernels, and is for pages
// that are too large to hold.
import { dataError, KiB, MiB } from "@millrace/core";

/** Fills as much of `target` as there are bytes for, and gives their number. */
export type Read = (target: Uint8Array) => Promise<number>;
/** The bytes last until it returns. */
export type Consume = (bytes: Uint8Array) => void;

/** How far back a match may reach, in LZ4 and in what Snappy's encoders write. */
const HISTORY_BYTES = 64 * KiB;
const LONGEST_TAG_BYTES = 8;

class Input {
  readonly bytes = new Uint8Array(256 * KiB);
  at = 0;
  end = 0;
  readonly #read: Read;

  constructor(read: Read) {
    this.#read = read;
  }

  get isLow(): boolean {
    return this.end - this.at < LONGEST_TAG_BYTES;
  }

  /** Says whether any bytes are left. */
  async refill(): Promise<boolean> {
    if (this.at > this.end) throw dataError("A compressed block ends early.");
    this.bytes.copyWithin(0, this.at, this.end);
    this.end -= this.at;
    this.at = 0;
    this.end += await this.#read(this.bytes.subarray(this.end));
    return this.end > 0;
  }

  littleEndian(width: number): number {
    let value = 0;
    for (let byte = 0; byte < width; byte++) value += this.bytes[this.at++] * 256 ** byte;
    return value;
  }
}

class Window {
  readonly #bytes = new Uint8Array(MiB);
  readonly #consume: Consume;
  #consumed = 0;
  #end = 0;

  constructor(consume: Consume) {
    this.#consume = consume;
  }

  /** Takes as much of a literal as the input holds, and gives the length that is left. */
  literal(input: Input, length: number): number {
    for (let count = 1; length > 0 && count > 0; length -= count) {
      count = Math.max(0, Math.min(length, this.#room(), input.end - input.at));
      this.#bytes.set(input.bytes.subarray(input.at, input.at + count), this.#end);
      input.at += count;
      this.#end += count;
    }
    return length;
  }

  match(offset: number, length: number): void {
    if (offset === 0 || offset > Math.min(this.#end, HISTORY_BYTES)) throw dataError("A match reaches too far back.");
    const bytes = this.#bytes;
    while (length > 0) {
      const count = Math.min(length, this.#room());
      const end = this.#end + count;
      for (let at = this.#end; at < end; at++) bytes[at] = bytes[at - offset];
      this.#end = end;
      length -= count;
    }
  }

  flush(): void {
    this.#consume(this.#bytes.subarray(this.#consumed, this.#end));
    this.#consumed = this.#end;
  }

  #room(): number {
    if (this.#end === this.#bytes.length) {
      this.flush();
      this.#bytes.copyWithin(0, this.#end - HISTORY_BYTES);
      this.#consumed = this.#end = HISTORY_BYTES;
    }
    return this.#bytes.length - this.#end;
  }
}

async function finishLiteral(input: Input, window: Window, length: number): Promise<void> {
  while (length > 0 && (await input.refill())) length = window.literal(input, length);
}

export async function streamSnappy(read: Read, consume: Consume): Promise<void> {
  const [input, window] = [new Input(read), new Window(consume)];
  await input.refill();
  // The block starts with its length.
  while (input.littleEndian(1) >= 128);
  while (!input.isLow || (await input.refill())) {
    const tag = input.littleEndian(1);
    const kind = tag & 3;
    const size = tag >> 2;
    if (kind === 0) {
      const left = window.literal(input, 1 + (size < 60 ? size : input.littleEndian(size - 59)));
      if (left > 0) await finishLiteral(input, window, left);
    } else if (kind === 1) window.match(((size >> 3) << 8) + input.littleEndian(1), 4 + (size & 7));
    else window.match(input.littleEndian(kind === 2 ? 2 : 4), 1 + size);
  }
  window.flush();
}

/** A length of 15 goes on in the bytes that follow. */
async function longLz4Length(input: Input): Promise<number> {
  let length = 15;
  for (let byte = 255; byte === 255 && (!input.isLow || (await input.refill())); length += byte)
    byte = input.littleEndian(1);
  return length;
}

export async function streamLz4(read: Read, consume: Consume): Promise<void> {
  const [input, window] = [new Input(read), new Window(consume)];
  while (!input.isLow || (await input.refill())) {
    const token = input.littleEndian(1);
    const left = window.literal(input, token >> 4 < 15 ? token >> 4 : await longLz4Length(input));
    if (left > 0) await finishLiteral(input, window, left);
    if (input.isLow && !(await input.refill())) break;
    const offset = input.littleEndian(2);
    window.match(offset, 4 + ((token & 15) < 15 ? token & 15 : await longLz4Length(input)));
  }
  window.flush();
}
