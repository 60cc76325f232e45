import { bytesOf } from "@millrace/core";
import { type Connection, MAP, USAGE } from "./connection.ts";
import { Waiter } from "./waiter.ts";

export const STAGING_BUFFERS = 3;

export const wordsFor = (bytes: number): number => Math.ceil(bytes / 4);

interface Mapping {
  readonly buffer: GPUBuffer;
  /** Settles when the device is done with it, and it is mapped again. */
  readonly ready: Promise<unknown>;
}

function remapped(buffer: GPUBuffer): Mapping {
  const ready = buffer.mapAsync(MAP.write);
  // A failure is reported by whoever next needs the buffer.
  ready.catch(() => {});
  return { buffer, ready };
}

/**
 * The way to the device. The host fills one buffer while the device copies others into `inbox`, where kernels read it.
 * That also bounds the uploads in flight, which `queue.writeBuffer` would keep outside the cap.
 */
export class Staging {
  readonly inbox: GPUBuffer;
  usedBytes = 0;
  readonly #connection: Connection;
  readonly #ring: Mapping[];
  /** It can afford to be late, since the device has the other buffers to go on with. */
  readonly #waiter = new Waiter(1);
  #mapped: Uint8Array | undefined;

  constructor(connection: Connection, size: number) {
    this.#connection = connection;
    this.#ring = Array.from({ length: STAGING_BUFFERS }, () =>
      remapped(connection.createBuffer({ size, usage: USAGE.mapWrite | USAGE.copySource })),
    );
    this.inbox = connection.createBuffer({ size, usage: USAGE.storage | USAGE.copyTarget });
  }

  get isOpen(): boolean {
    return this.#mapped !== undefined;
  }

  async open(): Promise<void> {
    const [{ buffer, ready }] = this.#ring;
    // Nothing is believed on the strength of an upload, so only one that fails is worth a check.
    if (buffer.mapState !== "mapped" && (await this.#waiter.settle(ready)).status === "rejected")
      await this.#connection.wait(ready);
    this.#mapped = new Uint8Array(buffer.getMappedRange());
  }

  /** Returns the byte of the inbox at which the array will lie. */
  append(array: ArrayBufferView, alignment: number): number {
    const start = this.reserve(array.byteLength, alignment);
    this.#mapped!.set(bytesOf(array), start);
    return start;
  }

  /** As `append`, for bytes that a command will put there. */
  reserve(bytes: number, alignment: number): number {
    const start = Math.ceil(this.usedBytes / alignment) * alignment;
    this.usedBytes = start + 4 * wordsFor(bytes);
    return start;
  }

  /** Submits the copy of what was appended, followed by the commands that `record` adds. */
  submit(record: (encoder: GPUCommandEncoder) => void): void {
    const { device } = this.#connection;
    const encoder = device.createCommandEncoder();
    const used = this.#mapped && this.#ring.shift()!.buffer;
    this.#mapped = undefined;
    if (used) {
      used.unmap();
      encoder.copyBufferToBuffer(used, 0, this.inbox, 0, this.usedBytes);
    }
    this.usedBytes = 0;
    record(encoder);
    device.queue.submit([encoder.finish()]);
    if (used) this.#ring.push(remapped(used));
  }

  /** The requests to the device that may be outstanding. */
  get requests(): Promise<unknown>[] {
    return this.#ring.map(({ ready }) => ready);
  }
}
