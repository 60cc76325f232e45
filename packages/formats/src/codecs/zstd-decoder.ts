// Zstandard's frames, decoded within the arena: all at once for a page, or through a window for text.
import { formatSize, MemoryError, MiB, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";

const FRAME_MAGIC = 0xfd2fb528;
/** Any last four bits will do. */
const SKIPPABLE_MAGIC = 0x184d2a50;
const MOST_BLOCK_BYTES = MiB / 8;
const MOST_HEADER_BYTES = 18;
/** That of `zstd --long=31`. */
const MOST_WINDOW_BYTES = 2048 * MiB;
const [RAW, REPEATED, COMPRESSED] = [0, 1, 2];

/** Input that is damaged or cut short. */
class ZstdFault extends Error {}

/** The input, of which `bytes` from `at` to `end` is at hand. */
interface Cursor {
  readonly bytes: Uint8Array;
  at: number;
  end: number;
}

interface Frame {
  /** How far back a match may reach. */
  readonly windowBytes: number;
  readonly contentBytes: number | undefined;
  readonly checksumBytes: number;
}

/** Moves past some bytes, and returns where they start. */
function advance(input: Cursor, length: number): number {
  if (length > input.end - input.at) throw new ZstdFault("it ends early");
  input.at += length;
  return input.at - length;
}

function readNumber(input: Cursor, length: number): number {
  const start = advance(input, length);
  let value = 0;
  for (let at = input.at - 1; at >= start; at--) value = 256 * value + input.bytes[at];
  return value;
}

/** A frame's header, or the number of bytes that a skippable frame goes on for. */
function readFrameHeader(input: Cursor): Frame | number {
  const magic = readNumber(input, 4);
  if (magic >>> 4 === SKIPPABLE_MAGIC >>> 4) return readNumber(input, 4);
  const flags = readNumber(input, 1);
  if (magic !== FRAME_MAGIC || flags & 8) throw new ZstdFault("a frame has no valid header");
  const isOneSegment = (flags & 32) !== 0;
  const window = readNumber(input, isOneSegment ? 0 : 1);
  if (readNumber(input, (1 << (flags & 3)) >> 1) !== 0) throw new ZstdFault("it needs a dictionary");
  const sizeBytes = flags >> 6 === 0 ? Number(isOneSegment) : 1 << (flags >> 6);
  const contentBytes = sizeBytes === 0 ? undefined : readNumber(input, sizeBytes) + (sizeBytes === 2 ? 256 : 0);
  const declaredBytes = isOneSegment ? contentBytes! : 2 ** (7 + (window >> 3)) * (8 + (window & 7));
  return {
    windowBytes: Math.min(declaredBytes, contentBytes ?? declaredBytes),
    contentBytes,
    checksumBytes: flags & 4,
  };
}

/** Decodes a block to `out[from..]`. Matches may reach back before `from`. */
function readBlock(scope: Scope, state: Uint8Array, input: Cursor, out: Uint8Array, from: number) {
  const header = readNumber(input, 3);
  const [kind, size] = [(header >> 1) & 3, header >> 3];
  const start = advance(input, kind === REPEATED ? 1 : size);
  const { bytes } = input;
  let length = size;
  if (kind === COMPRESSED)
    length = kernelsOf(scope).zstdBlock(
      state.byteOffset,
      bytes.byteOffset + start,
      size,
      out.byteOffset,
      from,
      out.length,
    );
  else if (kind > COMPRESSED || size > out.length - from) length = -1;
  else if (kind === RAW) out.set(bytes.subarray(start, start + size), from);
  else out.fill(bytes[start], from, from + size);
  if (length < 0) throw new ZstdFault("a block cannot be decoded");
  return { length, isLast: (header & 1) === 1 };
}

/** What a frame has decoded to so far, to be held against the length and checksum that it claims. */
class FrameCheck implements Disposable {
  readonly #scope: Scope;
  readonly #frame: Frame;
  readonly #hash: Uint8Array | undefined;
  #length = 0;

  constructor(scope: Scope, frame: Frame) {
    this.#scope = scope;
    this.#frame = frame;
    if (frame.checksumBytes === 0) return;
    this.#hash = scope.allocate(Uint8Array, kernelsOf(scope).xxhashStateBytes());
    kernelsOf(scope).xxhashStart(this.#hash.byteOffset);
  }

  add({ byteOffset, length }: Uint8Array): void {
    this.#length += length;
    if (this.#hash) kernelsOf(this.#scope).xxhashAdd(this.#hash.byteOffset, byteOffset, length);
  }

  /** The input is at the end of the frame's last block. */
  finish(input: Cursor): void {
    if ((this.#frame.contentBytes ?? this.#length) !== this.#length)
      throw new ZstdFault("a frame is not as long as it claims");
    if (this.#hash && readNumber(input, 4) !== kernelsOf(this.#scope).xxhashLow(this.#hash.byteOffset) >>> 0)
      throw new ZstdFault("a frame does not match its checksum");
  }

  [Symbol.dispose](): void {
    if (this.#hash) this.#scope.free(this.#hash);
  }
}

/** Decodes a frame's blocks to the start of `out`, and returns their length. */
function readFrame(scope: Scope, state: Uint8Array, input: Cursor, frame: Frame, out: Uint8Array): number {
  kernelsOf(scope).zstdStartFrame(state.byteOffset);
  let end = 0;
  for (let isDone = false; !isDone; ) {
    const { length, isLast } = readBlock(scope, state, input, out, end);
    end += length;
    isDone = isLast;
  }
  using check = new FrameCheck(scope, frame);
  check.add(out.subarray(0, end));
  check.finish(input);
  return end;
}

/** Whether the input held exactly `out.length` bytes. Both arrays lie in the scope's arena. */
export function decompressZstd(scope: Scope, bytes: Uint8Array, out: Uint8Array): boolean {
  const state = scope.allocate(Uint8Array, kernelsOf(scope).zstdStateBytes(out.length));
  const input = { bytes, at: 0, end: bytes.length };
  try {
    let written = 0;
    while (input.at < input.end) {
      const frame = readFrameHeader(input);
      if (typeof frame === "number") advance(input, frame);
      else written += readFrame(scope, state, input, frame, out.subarray(written));
    }
    return written === out.length;
  } catch (error) {
    if (error instanceof ZstdFault) return false;
    throw error;
  } finally {
    scope.free(state);
  }
}

function allocateWindow(scope: Scope, windowBytes: number): Uint8Array {
  // The more room there is past the window, the less often it must slide.
  const bytes = windowBytes + Math.max(2 * MiB, windowBytes >>> 3);
  const { arena } = scope;
  if (arena.canAllocate(bytes)) return scope.allocate(Uint8Array, bytes);
  // The arena's own refusal would allow for later copies, and a window has none.
  const message = `Out of memory: the zstd data was compressed with a window of ${formatSize(windowBytes)}.`;
  throw new MemoryError(message, arena.capacity - arena.freeBytes + bytes);
}

/** Decodes a stream, which `read` gives. Each piece lasts until the next is asked for. */
export async function* streamZstd(
  owner: Scope,
  read: (target: Uint8Array) => Promise<number>,
): AsyncGenerator<Uint8Array, void, undefined> {
  using scope = owner.fork();
  const state = scope.allocate(Uint8Array, kernelsOf(scope).zstdStateBytes(MOST_BLOCK_BYTES));
  const input = { bytes: scope.allocate(Uint8Array, 3 * MOST_BLOCK_BYTES), at: 0, end: 0 };
  /** Makes sure of `length` bytes, if there are that many more, and says whether there are any. */
  async function fetch(length: number): Promise<boolean> {
    if (input.end - input.at >= length) return true;
    const kept = input.end - input.at;
    input.bytes.copyWithin(0, input.at, input.end);
    input.at = 0;
    input.end = kept + (await read(input.bytes.subarray(kept)));
    return input.end > 0;
  }
  async function skip(length: number): Promise<void> {
    for (let left = length; left > 0; left -= MOST_BLOCK_BYTES) {
      await fetch(Math.min(left, MOST_BLOCK_BYTES));
      advance(input, Math.min(left, MOST_BLOCK_BYTES));
    }
  }
  while (await fetch(MOST_HEADER_BYTES)) {
    const frame = readFrameHeader(input);
    if (typeof frame === "number") {
      await skip(frame);
      continue;
    }
    const { windowBytes } = frame;
    if (windowBytes > MOST_WINDOW_BYTES) throw new ZstdFault("a frame claims an impossible window");
    using held = scope.arena.open("the window of the zstd data");
    const out = allocateWindow(held, windowBytes);
    kernelsOf(scope).zstdStartFrame(state.byteOffset);
    using check = new FrameCheck(held, frame);
    for (let end = 0, isDone = false; !isDone; ) {
      if (end + MOST_BLOCK_BYTES > out.length) {
        out.copyWithin(0, end - windowBytes, end);
        end = windowBytes;
      }
      await fetch(3 + MOST_BLOCK_BYTES);
      const { length, isLast } = readBlock(scope, state, input, out, end);
      const piece = out.subarray(end, end + length);
      check.add(piece);
      yield piece;
      end += length;
      isDone = isLast;
    }
    await fetch(frame.checksumBytes);
    check.finish(input);
  }
}
