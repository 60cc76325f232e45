import { formatSize, MillraceError, messageOf } from "@millrace/core";
import { withDriverLock } from "./driver/lock.ts";
import { Waiter } from "./waiter.ts";

export const USAGE = { mapRead: 1, mapWrite: 2, copySource: 4, copyTarget: 8, storage: 128 } as const;
export const MAP = { read: 1, write: 2 } as const;
/** In the order of causes: a refused allocation makes all that uses the buffer invalid. */
const ERROR_FILTERS = ["validation", "internal", "out-of-memory"] as const;

/** The bytes that a process holds on the card, and the most that it has. Threads share it. */
export type Ledger = BigInt64Array;

function enter(ledger: Ledger, bytes: number): void {
  const held = Atomics.add(ledger, 0, BigInt(bytes)) + BigInt(bytes);
  while (Atomics.load(ledger, 1) < held) {
    const peak = Atomics.load(ledger, 1);
    if (peak < held) Atomics.compareExchange(ledger, 1, peak, held);
  }
}

/**
 * A device on which nothing goes wrong silently. WebGPU answers a rejected command with zeros, so error scopes are
 * always open, and no result is believed before `check`. After one failure, everything fails.
 */
export class Connection {
  readonly device: GPUDevice;
  readonly #name: string;
  readonly #capBytes: number;
  readonly #ledger: Ledger;
  readonly #buffers = new Set<GPUBuffer>();
  readonly #waiter = new Waiter(1 / 4);
  #heldBytes = 0;
  #failure: MillraceError | undefined;

  constructor(device: GPUDevice, name: string, capBytes: number, ledger: Ledger) {
    this.device = device;
    this.#name = name;
    this.#capBytes = capBytes;
    this.#ledger = ledger;
    void device.lost.then(({ message }) => this.fail(`the device was lost (${message})`));
    this.#openScopes();
  }

  /** The only way to device memory, and so where the cap holds. */
  createBuffer(descriptor: GPUBufferDescriptor): GPUBuffer {
    if (this.#heldBytes + descriptor.size > this.#capBytes)
      throw this.fail(`a buffer of ${formatSize(descriptor.size)} would pass the cap`);
    const buffer = this.device.createBuffer(descriptor);
    const destroy = buffer.destroy.bind(buffer);
    buffer.destroy = () => {
      if (this.#buffers.delete(buffer)) this.#account(-descriptor.size);
      return destroy();
    };
    this.#buffers.add(buffer);
    this.#account(descriptor.size);
    return buffer;
  }

  /** Throws if anything asked of the device so far was refused. */
  async check(): Promise<void> {
    const popped = ERROR_FILTERS.map(() => this.device.popErrorScope().catch((error) => ({ message: `${error}` })));
    this.#openScopes();
    const [refusal, ...others] = await Promise.all(popped);
    if (refusal) this.fail(`it refused an allocation (${refusal.message.trim()})`, "Lower --device-memory");
    for (const error of others) if (error) this.fail(error.message.trim());
    if (this.#failure) throw this.#failure;
  }

  /** Waits for the device, and explains a failure by its first cause. */
  async wait<T>(work: Promise<T>): Promise<T> {
    const result = await this.#waiter.settle(work);
    await this.check();
    if (result.status === "rejected") throw this.fail(messageOf(result.reason));
    return result.value;
  }

  fail(reason: string, remedy = 'Check the driver with "millrace doctor"'): MillraceError {
    const sizes = `This thread held ${formatSize(this.#heldBytes)} of the ${formatSize(this.#capBytes)} that it may`;
    this.#failure ??= new MillraceError(
      "device",
      `The GPU ${this.#name} failed: ${reason}. ${sizes}. ${remedy}, or use --device cpu.`,
    );
    return this.#failure;
  }

  /** `requests` are those to the device that may be outstanding. */
  async close(requests: readonly Promise<unknown>[]): Promise<void> {
    await this.#waiter.settle(Promise.allSettled([...requests, this.device.queue.onSubmittedWorkDone()]));
    for (const buffer of this.#buffers) buffer.destroy();
    await withDriverLock(async () => {
      this.device.destroy();
      await this.device.lost;
    });
  }

  #account(bytes: number): void {
    this.#heldBytes += bytes;
    enter(this.#ledger, bytes);
  }

  #openScopes(): void {
    for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
  }
}
