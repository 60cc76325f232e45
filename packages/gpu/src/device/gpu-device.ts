import {
  type Arena,
  type DataType,
  type FixedVector,
  type FlatVector,
  MiB,
  MillraceError,
  messageOf,
  type Scope,
  sumOf,
} from "@millrace/core";
import {
  type Accumulator,
  cpuDevice,
  type Device,
  type DeviceReport,
  type ExactKernel,
  type ExactSums,
  type Histogram,
  type KeyFolder,
  type NumberRange,
  type UserKernel,
  type WeightedConsumer,
} from "@millrace/kernels";
import { Connection, type Ledger } from "../connection.ts";
import { requestDevice } from "../driver/adapters.ts";
import { startChain } from "../kernels/chain.ts";
import { GpuRange } from "../kernels/extremes.ts";
import { GpuHistogram } from "../kernels/histogram.ts";
import { GpuKeyFolder } from "../kernels/key-folder.ts";
import { GpuLookup, type HostTable } from "../kernels/lookup.ts";
import { GpuMoments } from "../kernels/moments.ts";
import type { Pending } from "../readback.ts";
import { UserKernels } from "../user-kernels.ts";
import { Workspace } from "../workspace.ts";
import { selfTest } from "./self-test.ts";

export interface GpuOptions {
  /** One of the names of `listAdapters`. */
  readonly adapter: string;
  /** The PCI address that tells it from others of its name. */
  readonly pin?: string;
  /** For the whole process. Each of its threads needs 4 MiB. */
  readonly capBytes: number;
  /** How many threads divide the cap, each with a device of its own, and the ledger that they share. */
  readonly threads?: number;
  readonly ledger?: Ledger;
  /** Leaves lookups and elementwise steps to the CPU. */
  readonly statisticsOnly?: boolean;
  /** Lowers the adapter's own limit, so that a test can split a small table. */
  readonly bufferBytes?: number;
}

type Opened = GpuOptions & Required<Pick<GpuOptions, "threads" | "ledger">>;

/** The rest of the pool is for batches and counts. */
const LOOKUP_SHARE = 0.6;

const labelOf = ({ adapter, pin }: GpuOptions): string => (pin ? `${adapter} at ${pin}` : adapter);

/** One thread's use of a GPU, through WebGPU. */
export class GpuDevice implements Device {
  // An answer for one batch would cost a round trip to the card, so the card only accumulates.
  readonly moments = cpuDevice.moments;
  readonly extremes = cpuDevice.extremes;
  readonly #options: Opened;
  readonly #connection: Connection;
  readonly #workspace: Workspace;
  readonly #userKernels: UserKernels;
  readonly #lookups = new Map<HostTable, GpuLookup>();
  #testDispatches = 0;
  #closed: Promise<void> | undefined;

  /** Fails unless the device gives the CPU's answers in a self-test. */
  static async open({ threads = 1, ledger = new BigInt64Array(2), ...options }: GpuOptions): Promise<GpuDevice> {
    const { adapter: name, pin } = options;
    const device = await requestDevice({ name, pin }).catch((error) => {
      if (error instanceof MillraceError) throw error;
      const remedy = 'Check the driver with "millrace doctor", or use --device cpu.';
      throw new MillraceError(
        "device",
        `The GPU ${labelOf(options)} could not be opened: ${messageOf(error)}. ${remedy}`,
      );
    });
    const gpu = new GpuDevice(device, { ...options, threads, ledger });
    try {
      const wrong = await selfTest(gpu);
      if (wrong) throw gpu.#connection.fail(`its ${wrong} was wrong in the self-test`, "Update the driver");
    } catch (error) {
      await gpu.close();
      throw error;
    }
    gpu.#testDispatches = gpu.#workspace.stream.dispatches;
    return gpu;
  }

  private constructor(device: GPUDevice, options: Opened) {
    const shareBytes = Math.floor(options.capBytes / options.threads);
    const userBytes = Math.min(8 * MiB, Math.floor(shareBytes / 8));
    this.#options = options;
    this.#connection = new Connection(device, labelOf(options), shareBytes, options.ledger);
    this.#workspace = new Workspace(this.#connection, shareBytes - userBytes, options.bufferBytes);
    this.#userKernels = new UserKernels(this.#connection, userBytes);
  }

  get runsSteps(): boolean {
    return !this.#options.statisticsOnly;
  }

  report(): DeviceReport {
    const { capBytes, ledger } = this.#options;
    const name = labelOf(this.#options);
    const { stream, spills } = this.#workspace;
    const dispatches = stream.dispatches - this.#testDispatches + this.#userKernels.dispatches;
    return { kind: "gpu", name, capBytes, peakBytes: Number(Atomics.load(ledger, 1)), dispatches, spills };
  }

  histogram(scope: Scope, size: number): Histogram {
    if (GpuHistogram.bytesFor(size) <= this.#workspace.tableBytes)
      return new GpuHistogram(this.#workspace, scope, size);
    this.#workspace.spills++;
    return cpuDevice.histogram(scope, size);
  }

  confirm(): Promise<void> {
    return this.#workspace.exclusively(() => this.#workspace.strays.check());
  }

  foldKeys(arena: Arena, type: DataType, consume: WeightedConsumer): KeyFolder {
    return new GpuKeyFolder(this.#workspace, arena, type, consume);
  }

  accumulateMoments(): Accumulator<ExactSums> {
    return new GpuMoments(this.#workspace);
  }

  accumulateRange(): Accumulator<NumberRange> {
    return new GpuRange(this.#workspace);
  }

  chain(scope: Scope, values: FixedVector, steps: readonly ExactKernel[]): Promise<Pending<FixedVector>> {
    return this.#start(() => startChain(this.#workspace, scope, values, steps));
  }

  userKernel(scope: Scope, values: FixedVector<Float32Array>, kernel: UserKernel): Promise<FixedVector> {
    return this.#workspace.exclusively(() => this.#userKernels.run(scope, values, kernel));
  }

  /** Each key's row in the table, or -1. The table stays on the device, and must not change, until `dropTables`. */
  find(scope: Scope, table: HostTable, keys: FlatVector): Promise<Pending<Int32Array>> {
    const workspace = this.#workspace;
    return this.#start(() => {
      if (!this.#lookups.has(table)) {
        // Half of what is left, so that later tables get a head too, and none pushes another out.
        const left = LOOKUP_SHARE * workspace.pool.capacity - sumOf(this.#lookups.values(), ({ bytes }) => bytes);
        this.#lookups.set(table, new GpuLookup(workspace, table, left / 2));
      }
      return this.#lookups.get(table)!.find(scope, keys);
    });
  }

  dropTables(): Promise<void> {
    return this.#workspace.exclusively(async () => {
      for (const lookup of this.#lookups.values()) await lookup.evict();
      this.#lookups.clear();
    });
  }

  /** Waits for the operation in progress, and refuses later ones. Then the thread can be ended safely. */
  close(): Promise<void> {
    this.#closed ??= this.#workspace.close();
    return this.#closed;
  }

  /** Starting the work is one operation, and taking its result another. */
  async #start<Result>(work: () => Promise<Pending<Result>>): Promise<Pending<Result>> {
    const pending = await this.#workspace.exclusively(work);
    return { ...pending, get: () => this.#workspace.exclusively(pending.get) };
  }
}
