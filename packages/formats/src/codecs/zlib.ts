import type { Transform } from "node:stream";
import { MillraceError } from "@millrace/core";

/** The part of Node's zlib streams that its own synchronous functions drive. */
interface Engine {
  readonly _handle: {
    writeSync(
      flush: number,
      input: Uint8Array,
      at: number,
      size: number,
      out: Uint8Array,
      to: number,
      room: number,
    ): void;
  };
  /** The room and the input that the last write left. */
  readonly _writeState: Uint32Array;
  readonly _finishFlushFlag: number;
}

const SPARE = new Uint8Array(1);

/** These members are private, and a Node without them must not make a sound file look damaged. */
function engineOf(stream: Transform): Engine {
  const { _handle, _writeState, _finishFlushFlag } = stream as Partial<Engine>;
  if (typeof _handle?.writeSync === "function" && _writeState instanceof Uint32Array && _finishFlushFlag !== undefined)
    return { _handle, _writeState, _finishFlushFlag };
  throw new MillraceError(
    "internal",
    `Millrace cannot use gzip or Brotli pages on Node ${process.versions.node}. Run it on an earlier version of Node.`,
  );
}

/**
 * Runs a new zlib or Brotli stream over the whole input, straight into `out`. Node's public functions and streams
 * return copies outside the arena, and leave more of them uncollected than a thread's whole reservation.
 * Returns the length, or -1 if the input is damaged or the result does not fit.
 */
export function runZlib(stream: Transform, input: Uint8Array, out: Uint8Array): number {
  const { _handle: handle, _writeState: left, _finishFlushFlag: finish } = engineOf(stream);
  stream.on("error", () => {});
  try {
    handle.writeSync(finish, input, 0, input.length, out, 0, out.length);
    if (stream.errored) return -1;
    if (left[0] > 0) return out.length - left[0];
    // A full `out` may hide more of the result, or a checksum that is still to be read.
    handle.writeSync(finish, input, input.length - left[1], left[1], SPARE, 0, SPARE.length);
    return stream.errored || left[0] === 0 ? -1 : out.length;
  } finally {
    stream.destroy();
  }
}
