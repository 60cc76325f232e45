import { setImmediate as nextTurn } from "node:timers/promises";
import { clamp, KiB, MiB } from "@millrace/core";
import type { ByteRange, ObjectInfo, ObjectReader } from "../object-store.ts";
import { readAheadPool } from "./blocks.ts";

/** Where a range of an object is to go. */
export interface Destination {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** Fills ascending destinations with one request. It writes nothing once it has settled. */
export type Fetch = (destinations: readonly Destination[], cancel?: AbortSignal) => Promise<void>;

/** Ranges this close are fetched together, and the bytes between them dropped. */
const GAP_BYTES = 64 * KiB;
const MOST_REQUESTS_AHEAD = 8;

/** The ranges, of all the thread's readers, that are being read now. */
let streams = 0;

/** A stream's fair share, halved, since it reads from one request while the next is on its way. */
const requestBytes = () => clamp(readAheadPool.capacity / 2 / Math.max(1, streams), 64 * KiB, 2 * MiB);
/** One connection is slower than a thread, so where the pool allows, a stream has several requests on their way. */
const aheadBytes = () => Math.max(requestBytes(), readAheadPool.capacity / 3 / Math.max(1, streams));

interface Request {
  readonly controller: AbortController;
  done: Promise<void>;
  isSettled: boolean;
  /** How many of its pieces are still wanted. */
  pieces: number;
}

interface Piece extends Destination {
  readonly block: Uint8Array;
  readonly request: Request;
}

/** An announced range. It is read forwards, perhaps in turn with others, as a row group's columns are. */
interface Span {
  readonly offset: number;
  readonly end: number;
  /** Where the last read ended. */
  position: number;
  /** Nothing from here on has been asked for. */
  next: number;
  readonly pieces: Piece[];
  isStream: boolean;
  isBusy: boolean;
}

const endOf = ({ offset, bytes }: Destination) => offset + bytes.length;

function release({ block, request }: Piece): void {
  const give = () => readAheadPool.give(block);
  if (request.isSettled) give();
  else {
    if (--request.pieces === 0) request.controller.abort();
    request.done.then(give, give);
  }
}

function setStream(span: Span, isStream: boolean): void {
  streams += Number(isStream) - Number(span.isStream);
  span.isStream = isStream;
}

function retire(span: Span): void {
  setStream(span, false);
  for (const piece of span.pieces.splice(0)) release(piece);
}

/** Fetches announced ranges ahead of their use and joins those that are near. Any other read is one exact request. */
export class ReadAheadReader implements ObjectReader {
  readonly info: ObjectInfo;
  readonly #fetch: Fetch;
  #spans: Span[] = [];

  constructor(info: ObjectInfo, fetch: Fetch) {
    this.info = info;
    this.#fetch = fetch;
  }

  expect(ranges: readonly ByteRange[], now = false): void {
    // A span that is being read retires when that read ends.
    for (const span of this.#spans) if (!span.isBusy) retire(span);
    this.#spans = [];
    for (const range of ranges.toSorted((a, b) => a.offset - b.offset)) {
      const offset = Math.max(range.offset, this.#spans.at(-1)?.end ?? 0);
      const end = Math.min(range.offset + range.length, this.info.size);
      if (end > offset)
        this.#spans.push({ offset, end, position: offset, next: offset, pieces: [], isStream: false, isBusy: false });
    }
    // Half of the pool is left to the objects that are being read.
    if (now && this.#spans.length > 0 && 2 * readAheadPool.availableBytes > readAheadPool.capacity)
      this.#topUp(0, this.#spans[0].offset, requestBytes());
  }

  async read(target: Uint8Array, offset: number): Promise<void> {
    while (target.length > 0) {
      const at = this.#spanAt(offset);
      const span = this.#spans[at];
      if (!span || span.isBusy || offset < (span.pieces[0]?.offset ?? span.next))
        return this.#fetch([{ offset, bytes: target }]);
      const bytes = target.subarray(0, span.end - offset);
      span.isBusy = true;
      try {
        await this.#readSpan(at, bytes, offset);
      } finally {
        span.isBusy = false;
        if (this.#spans[at] !== span || offset + bytes.length === span.end) retire(span);
      }
      target = target.subarray(bytes.length);
      offset += bytes.length;
    }
  }

  async close(): Promise<void> {
    this.expect([]);
  }

  /** The index of the span that holds an offset, or -1. */
  #spanAt(offset: number): number {
    for (let low = 0, high = this.#spans.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (offset < this.#spans[middle].offset) high = middle;
      else if (offset >= this.#spans[middle].end) low = middle + 1;
      else return middle;
    }
    return -1;
  }

  async #readSpan(at: number, target: Uint8Array, offset: number): Promise<void> {
    const spans = this.#spans;
    const span = spans[at];
    const end = offset + target.length;
    setStream(span, true);
    // A reader that jumps is passing over pages, and is likely to jump again.
    const isJump = offset > span.position;
    span.position = end;
    let position = offset;
    while (span.pieces.length > 0 && position < end) {
      const piece = span.pieces[0];
      if (endOf(piece) > position) {
        if (!piece.request.isSettled) await piece.request.done;
        const bytes = piece.bytes.subarray(position - piece.offset, end - piece.offset);
        target.set(bytes, position - offset);
        position += bytes.length;
      }
      if (endOf(piece) <= position) release(span.pieces.shift()!);
    }
    const missing = { offset: position, bytes: target.subarray(position - offset) };
    span.next = Math.max(span.next, end);
    if (isJump || spans !== this.#spans) return position < end ? this.#fetch([missing]) : undefined;
    const demanded = position < end ? this.#request(at, missing) : undefined;
    this.#topUp(at, end, aheadBytes());
    // The caller computes between reads without yielding, so this is the sockets' only chance to make progress.
    await (demanded ?? nextTurn());
  }

  /** Keeps this many bytes on their way ahead of a position, in its span and the unread ones that follow. */
  #topUp(first: number, position: number, bytes: number): void {
    let wanted = bytes;
    let requests = 0;
    for (let at = first; at < this.#spans.length && wanted > 0; at++) {
      const span = this.#spans[at];
      const start = at === first ? position : span.offset;
      if (at > first && (span.isStream || (span.next > span.offset && span.pieces.length === 0))) return;
      while (span.next < span.end && span.next - start < wanted) {
        // Waiting for blocks costs less than a flurry of small requests.
        if (readAheadPool.availableBytes < requestBytes() || requests++ === MOST_REQUESTS_AHEAD) return;
        this.#request(at).catch(() => {}); // A failure is reported to the read that needs those bytes.
      }
      wanted -= span.next - start;
    }
  }

  /** Asks for `missing`, then for what follows in a span and in its untouched near neighbours. */
  #request(first: number, missing?: Destination): Promise<void> {
    const controller = new AbortController();
    const request: Request = { controller, done: Promise.resolve(), isSettled: false, pieces: missing ? 1 : 0 };
    const destinations = missing ? [missing] : [];
    for (let at = first, room = requestBytes(); room > 0; ) {
      const span = this.#spans[at];
      if (span.next === span.end) {
        const neighbour = this.#spans[++at];
        if (!neighbour || neighbour.next > neighbour.offset || neighbour.isBusy) break;
        if (neighbour.offset - span.end > GAP_BYTES) break;
        continue;
      }
      const block = readAheadPool.take();
      if (!block) break;
      const piece = { offset: span.next, bytes: block.subarray(0, span.end - span.next), block, request };
      span.pieces.push(piece);
      destinations.push(piece);
      request.pieces++;
      span.next = endOf(piece);
      room -= block.length;
    }
    request.done = this.#fetch(destinations, controller.signal).then(() => {
      request.isSettled = true;
    });
    return request.done;
  }
}
