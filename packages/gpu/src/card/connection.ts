import { formatSize, type MillraceError, messageOf } from "@millrace/core";
import { withDriverLock } from "../driver/lock.ts";
import { gpuFailure } from "../link/channel.ts";
import { Poller } from "./poller.ts";

export const USAGE = { mapRead: 1, mapWrite: 2, copySource: 4, copyTarget: 8, storage: 128 } as const;
/** In the order of causes: a refused allocation makes all that uses the buffer invalid. */
const ERROR_FILTERS = ["validation", "internal", "out-of-memory"] as const;

/** The bytes that all of a job's devices hold on the card, and the most that they have. */
export type Ledger = BigInt64Array;
const [HELD, PEAK] = [0, 1];

export const createLedger = (): Ledger => new BigInt64Array(new SharedArrayBuffer(16));

/**
 * A device on which nothing goes wrong silently. WebGPU answers a rejected command with zeros, so error scopes are
 * always open, and no result is believed before they have been read. After one failure, everything fails.
 */
export class Connection {
  readonly device: GPUDevice;
  readonly poller: Poller;
  readonly #name: string;
  readonly #capBytes: number;
  readonly #ledger: Ledger;
  readonly #buffers = new Set<GPUBuffer>();
  #checked: Promise<unknown> = Promise.resolve();
  #failure: MillraceError | undefined;

  constructor(device: GPUDevice, name: string, capBytes: number, ledger: Ledger, bell: Int32Array) {
    this.device = device;
    this.poller = new Poller(bell);
    this.#name = name;
    this.#capBytes = capBytes;
    this.#ledger = ledger;
    void device.lost.then(({ message }) => this.fail(`the device was lost (${message})`));
    this.#openScopes();
  }

  get peakBytes(): number {
    return Number(Atomics.load(this.#ledger, PEAK));
  }

  /** The only way to device memory, and so where the cap holds. */
  createBuffer(descriptor: GPUBufferDescriptor): GPUBuffer {
    const [ledger, size] = [this.#ledger, BigInt(descriptor.size)];
    const held = Atomics.add(ledger, HELD, size) + size;
    if (held > this.#capBytes) {
      Atomics.sub(ledger, HELD, size);
      throw this.fail(`a buffer of ${formatSize(descriptor.size)} would pass the cap`);
    }
    for (let peak = Atomics.load(ledger, PEAK); peak < held; peak = Atomics.load(ledger, PEAK))
      Atomics.compareExchange(ledger, PEAK, peak, held);
    const buffer = this.device.createBuffer(descriptor);
    const destroy = buffer.destroy.bind(buffer);
    buffer.destroy = () => {
      if (this.#buffers.delete(buffer)) Atomics.sub(ledger, HELD, size);
      return destroy();
    };
    this.#buffers.add(buffer);
    return buffer;
  }

  /** For code that may be faulty, and whose caller reads the compiler's messages. Its faults are not the device's. */
  compileUntrusted(descriptor: GPUShaderModuleDescriptor): GPUShaderModule {
    this.device.pushErrorScope("validation");
    const module = this.device.createShaderModule(descriptor);
    void this.poller.settle(this.device.popErrorScope());
    return module;
  }

  /** Waits for the device. It throws the first cause, if anything asked of the device so far was refused. */
  async wait<T>(work: Promise<T>): Promise<T> {
    const result = await this.poller.settle(work);
    await this.#check();
    if (this.#failure) throw this.#failure;
    if (result.status === "rejected") throw this.fail(messageOf(result.reason));
    return result.value;
  }

  /** Throws the device's failure, if it has one. */
  confirm(): Promise<void> {
    return this.wait(this.device.queue.onSubmittedWorkDone());
  }

  fail(reason: string, remedy?: string): MillraceError {
    const held = formatSize(Number(Atomics.load(this.#ledger, HELD)));
    const sizes = `The job held ${held} of the ${formatSize(this.#capBytes)} that it may`;
    this.#failure ??= gpuFailure(this.#name, `${reason}. ${sizes}`, remedy);
    return this.#failure;
  }

  async close(): Promise<void> {
    await this.poller.settle(this.device.queue.onSubmittedWorkDone());
    await this.poller.drain();
    for (const buffer of this.#buffers) buffer.destroy();
    await withDriverLock(async () => {
      this.device.destroy();
      await this.device.lost;
    });
  }

  /** An earlier check may have taken the error that spoils a later result, so each also waits for the one before. */
  #check(): Promise<unknown> {
    const popped = ERROR_FILTERS.map(() => this.device.popErrorScope().catch((error) => ({ message: `${error}` })));
    this.#openScopes();
    const read = Promise.all(popped).then(([refusal, ...others]) => {
      if (refusal) this.fail(`it refused an allocation (${refusal.message.trim()})`, "Lower --device-memory");
      for (const error of others) if (error) this.fail(error.message.trim());
    });
    this.#checked = this.poller.settle(Promise.all([this.#checked, read]).then(() => {}));
    return this.#checked;
  }

  #openScopes(): void {
    for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
  }
}
