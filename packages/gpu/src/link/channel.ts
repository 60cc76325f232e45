import { receiveMessageOnPort } from "node:worker_threads";
import { bytesOf, errorFromData, MillraceError } from "@millrace/core";
import { TRANSFERS_IN_FLIGHT } from "./division.ts";
import type { Pending } from "./pending.ts";
import { copyShared, type Link, type Reply, type Request, ring, type Work } from "./protocol.ts";

export const wordsFor = (bytes: number): number => Math.ceil(bytes / 4);

export const gpuFailure = (name: string, reason: string, remedy = 'Check the driver with "millrace doctor"') =>
  new MillraceError("device", `The GPU ${name} failed: ${reason}. ${remedy}, or use --device cpu.`);

interface Flight {
  readonly parcel: number | undefined;
  /** Unset if it is no longer wanted. */
  target: Uint8Array | undefined;
  readonly landed: Promise<void>;
  readonly land: () => void;
}

/**
 * A thread's end of a link. It fills one parcel of shared memory while the card's thread empties the others, and an
 * answer comes back in the parcel that asked for it. After one failure, everything fails.
 */
export class Channel {
  usedBytes = 0;
  /** The most that the whole process has held on the card. */
  peakBytes = 0;
  readonly #link: Link;
  readonly #name: string;
  readonly #parcels: readonly Uint8Array[];
  /** The latest is used first, so that a job which never overlaps its transfers touches only one. */
  readonly #idle: number[];
  readonly #flights = new Map<number, Flight>();
  #open: number | undefined;
  #sent = 0;
  #failure: MillraceError | undefined;

  constructor(link: Link, name: string, parcelBytes: number) {
    this.#link = link;
    this.#name = name;
    this.#parcels = Array.from(
      { length: TRANSFERS_IN_FLIGHT },
      () => new Uint8Array(new SharedArrayBuffer(parcelBytes)),
    );
    this.#idle = [...this.#parcels.keys()];
    link.port.on("message", (reply: Reply) => this.#receive(reply));
    link.port.on("close", () => this.fail("its thread stopped"));
    link.port.unref();
    this.#post({ parcels: this.#parcels });
  }

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  /** Waits for a parcel to fill. */
  async open(): Promise<void> {
    const { port } = this.#link;
    for (let waiting = receiveMessageOnPort(port); waiting; waiting = receiveMessageOnPort(port))
      this.#receive(waiting.message);
    while (this.#idle.length === 0 && !this.#failure)
      await Promise.race([...this.#flights.values()].map(({ landed }) => landed));
    if (this.#failure) throw this.#failure;
    this.#open = this.#idle.pop();
  }

  /** Returns the byte of the inbox at which the array will lie. */
  append(array: ArrayBufferView, alignment: number): number {
    const start = this.reserve(array.byteLength, alignment);
    copyShared(bytesOf(array), this.#parcels[this.#open!].buffer, start);
    return start;
  }

  /** As `append`, for bytes that a command will put there. */
  reserve(bytes: number, alignment: number): number {
    const start = Math.ceil(this.usedBytes / alignment) * alignment;
    this.usedBytes = start + 4 * wordsFor(bytes);
    return start;
  }

  /** Sends the work with the open parcel, if there is one. The start of what comes back fills `target`. */
  send(work: Work, target?: Uint8Array): Pending<void> {
    const [id, parcel] = [this.#sent++, this.#open];
    this.#open = undefined;
    this.usedBytes = 0;
    let land = () => {};
    const landed = new Promise<void>((resolve) => (land = resolve));
    const flight: Flight = { parcel, target, landed, land };
    if (this.#failure) land();
    else {
      this.#flights.set(id, flight);
      this.#link.port.ref();
      this.#post({ ...work, id, parcel });
    }
    return {
      get: async () => {
        await landed;
        if (this.#failure) throw this.#failure;
      },
      [Symbol.dispose]() {
        flight.target = undefined;
      },
    };
  }

  fail(reason: string, remedy?: string): MillraceError {
    return this.#end(gpuFailure(this.#name, reason, remedy));
  }

  close(): void {
    this.fail("it was used after it was closed");
    this.#link.port.close();
  }

  #post(request: Request): void {
    this.#link.port.postMessage(request);
    ring(this.#link.bell);
  }

  #receive(reply: Reply): void {
    if ("failure" in reply) return void this.#end(errorFromData(reply.failure));
    const flight = this.#flights.get(reply.id);
    if (!flight) return;
    const { parcel, target } = flight;
    if (parcel !== undefined) {
      if (target) copyShared(this.#parcels[parcel].subarray(0, target.length), target.buffer, target.byteOffset);
      this.#idle.push(parcel);
    }
    this.peakBytes = reply.peakBytes;
    this.#flights.delete(reply.id);
    if (this.#flights.size === 0) this.#link.port.unref();
    flight.land();
  }

  #end(failure: MillraceError): MillraceError {
    this.#failure ??= failure;
    for (const { land } of this.#flights.values()) land();
    this.#flights.clear();
    this.#link.port.unref();
    return this.#failure;
  }
}
