import { type Connection, MAP, USAGE } from "./connection.ts";

export const READBACK_BUFFERS = 3;

/** A result on its way from the device. Dispose of it before its memory is freed, if it may not have been asked for. */
export interface Pending<Result> extends Disposable {
  get(): Promise<Result>;
}

/** What is made of several results, once they have all arrived. */
export function pendingAll<Result>(parts: readonly Pending<unknown>[], finish: () => Result): Pending<Result> {
  const gather = async () => {
    for (const part of parts) await part.get();
    return finish();
  };
  let gathered: Promise<Result> | undefined;
  return {
    get: () => (gathered ??= gather()),
    [Symbol.dispose]() {
      for (const part of parts) part[Symbol.dispose]();
    },
  };
}

interface Flight {
  readonly mapped: Promise<unknown>;
  /** Unset if it is no longer wanted. */
  target: Uint8Array | undefined;
}

/** The way back from the device: a ring of buffers, so that the host works on while earlier results travel. */
export class Readback {
  readonly #connection: Connection;
  readonly #ring: GPUBuffer[];
  readonly #flights = new Map<GPUBuffer, Flight>();

  constructor(connection: Connection, size: number) {
    this.#connection = connection;
    this.#ring = Array.from({ length: READBACK_BUFFERS }, () =>
      connection.createBuffer({ size, usage: USAGE.mapRead | USAGE.copyTarget }),
    );
  }

  /** `send` must submit a copy of the target's bytes to the start of the buffer. */
  async fetch(target: Uint8Array, send: (buffer: GPUBuffer) => void): Promise<Pending<void>> {
    // An idle buffer is used again first, so that a job which never overlaps its reads touches only one.
    const buffer = this.#ring.find((each) => !this.#flights.has(each)) ?? [...this.#flights.keys()][0];
    await this.#land(buffer, this.#flights.get(buffer));
    send(buffer);
    const flight: Flight = { mapped: buffer.mapAsync(MAP.read, 0, target.length), target };
    // A failure is reported by whoever next needs the buffer.
    flight.mapped.catch(() => {});
    this.#flights.set(buffer, flight);
    return {
      get: () => this.#land(buffer, flight),
      [Symbol.dispose]() {
        flight.target = undefined;
      },
    };
  }

  /** The requests to the device that may be outstanding. */
  get requests(): Promise<unknown>[] {
    return [...this.#flights.values()].map(({ mapped }) => mapped);
  }

  async #land(buffer: GPUBuffer, flight: Flight | undefined): Promise<void> {
    if (!flight || this.#flights.get(buffer) !== flight) return;
    await this.#connection.wait(flight.mapped);
    if (this.#flights.get(buffer) !== flight) return;
    flight.target?.set(new Uint8Array(buffer.getMappedRange(0, flight.target.length)));
    buffer.unmap();
    this.#flights.delete(buffer);
  }
}
