import { type Arena, type DataType, type FixedVector, type FlatVector, type Scope, sumOf } from "@millrace/core";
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
import type { CardOptions } from "../card/card-server.ts";
import { labelOf } from "../driver/adapters.ts";
import { startChain } from "../kernels/chain.ts";
import { GpuRange } from "../kernels/extremes.ts";
import { GpuHistogram } from "../kernels/histogram.ts";
import { GpuKeyFolder } from "../kernels/key-folder.ts";
import { GpuLookup, type HostTable } from "../kernels/lookup.ts";
import { GpuMoments } from "../kernels/moments.ts";
import { applyUserFunction } from "../kernels/user-function.ts";
import { Channel } from "../link/channel.ts";
import { divideCap } from "../link/division.ts";
import type { Pending } from "../link/pending.ts";
import type { Link } from "../link/protocol.ts";
import { Workspace } from "../workspace.ts";

export interface GpuOptions extends CardOptions {
  /** Leaves lookups and elementwise steps to the CPU. */
  readonly statisticsOnly?: boolean;
}

/** The rest of the pool is for batches and counts. */
const LOOKUP_SHARE = 0.6;

/** One thread's use of a GPU. It never touches the driver, so the thread may be ended at any time. */
export class GpuDevice implements Device {
  // An answer for one batch would cost a round trip to the card, so the card only accumulates.
  readonly moments = cpuDevice.moments;
  readonly extremes = cpuDevice.extremes;
  readonly #options: GpuOptions;
  readonly #channel: Channel;
  readonly #workspace: Workspace;
  readonly #lookups = new Map<HostTable, GpuLookup>();

  /** The link's card must have been opened with the same options, or be opening. */
  constructor(link: Link, options: GpuOptions, division = divideCap(options)) {
    this.#options = options;
    this.#channel = new Channel(link, labelOf(options), division.transferBytes);
    this.#workspace = new Workspace(this.#channel, division);
  }

  get runsSteps(): boolean {
    return !this.#options.statisticsOnly;
  }

  report(): DeviceReport {
    const [name, { capBytes }, { peakBytes }] = [labelOf(this.#options), this.#options, this.#channel];
    const { stream, spills } = this.#workspace;
    return { kind: "gpu", name, capBytes, peakBytes, dispatches: stream.dispatches, spills };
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
    return this.#workspace.exclusively(() => applyUserFunction(this.#workspace, scope, values, kernel));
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

  /** Refuses all further work. */
  async close(): Promise<void> {
    this.#channel.close();
  }

  /** Starting the work is one operation, and taking its result another. */
  async #start<Result>(work: () => Promise<Pending<Result>>): Promise<Pending<Result>> {
    const pending = await this.#workspace.exclusively(work);
    return { ...pending, get: () => this.#workspace.exclusively(pending.get) };
  }
}
