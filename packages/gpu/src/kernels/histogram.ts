import { dataError, type Scope } from "@millrace/core";
import { type Histogram, type PackedIndices, REPEATED_RUN } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { defineShader } from "../shader.ts";
import type { Resident, Workspace } from "../workspace.ts";
import { uploadArrays } from "./batch.ts";

const ROWS_PER_THREAD = 16;

const COUNT = defineShader({
  name: "histogram",
  parameters: ["rows", "runCount", "runsAt", "bytesAt", "bitWidth", "limit", "strayAt"],
  blocks: { batch: "u32", counts: "atomic<u32>" },
  code: /* wgsl */ `
    fn runEnd(number: u32) -> u32 { return batch[p.runsAt + 3 * number]; }

    fn runHolding(row: u32) -> u32 {
      var low = 0u;
      var high = p.runCount - 1;
      while (low < high) {
        let middle = (low + high) / 2;
        if (runEnd(middle) <= row) { low = middle + 1; } else { high = middle; }
      }
      return low;
    }

    fn indexAt(row: u32, number: u32) -> u32 {
      let firstBit = batch[p.runsAt + 3 * number + 1];
      if (firstBit == ${REPEATED_RUN}u) { return batch[p.runsAt + 3 * number + 2]; }
      var position = row;
      if (number > 0) { position -= runEnd(number - 1); }
      let bit = firstBit + position * p.bitWidth;
      let at = p.bytesAt + bit / 32;
      return extractBits((batch[at] >> (bit % 32)) | ((batch[at + 1] << 1) << (31 - bit % 32)), 0, p.bitWidth);
    }

    // Equal neighbours are added together, which spares the counters of frequent indices.
    fn run(id: u32) {
      let first = id * ${ROWS_PER_THREAD};
      var number = runHolding(first);
      var held = 0u;
      var repeats = 0u;
      for (var row = first; row < min(first + ${ROWS_PER_THREAD}, p.rows); row++) {
        if (row == runEnd(number)) { number++; }
        let found = indexAt(row, number);
        let index = select(p.strayAt, found, found < p.limit);
        if (index != held && repeats > 0) {
          atomicAdd(&counts[held], repeats);
          repeats = 0;
        }
        held = index;
        repeats++;
      }
      atomicAdd(&counts[held], repeats);
    }`,
});

/** Counts on the device, with one more counter for indices that are out of range. Eviction adds them to the host's. */
export class GpuHistogram implements Histogram, Resident {
  readonly #workspace: Workspace;
  readonly #scope: Scope;
  readonly #counts: Uint32Array;
  #block: (Block & Disposable) | undefined;
  #strays = 0;

  static bytesFor(size: number): number {
    return 4 * (size + 1);
  }

  constructor(workspace: Workspace, scope: Scope, size: number) {
    this.#workspace = workspace;
    this.#scope = scope;
    this.#counts = scope.zeros(Uint32Array, size);
  }

  /** Plain indices are one run of 32 bits each. */
  async add(indices: Int32Array): Promise<void> {
    const step = this.#workspace.batchBytes >> 2;
    for (let start = 0; start < indices.length; start += step) {
      const count = Math.min(step, indices.length - start);
      const bytes = new Uint8Array(indices.buffer, indices.byteOffset + 4 * start, 4 * count);
      const runs = Uint32Array.of(count, 0, 0);
      await this.addPacked({ count, missing: 0, limit: this.#counts.length, bitWidth: 32, runs, bytes });
    }
  }

  addPacked({ count, missing, limit, bitWidth, runs, bytes }: PackedIndices): Promise<void> {
    const workspace = this.#workspace;
    return workspace.exclusively(async () => {
      if (missing > 0) this.#counts[limit] += missing;
      if (count === 0) return;
      if (!this.#block) {
        this.#block = await workspace.allocate(GpuHistogram.bytesFor(this.#counts.length));
        workspace.stream.clear(this.#block);
      }
      workspace.touch(this);
      using batch = await uploadArrays(workspace, [runs, bytes], this);
      const [runsAt, bytesAt] = batch.starts;
      const layout = { rows: count, runCount: runs.length / 3, runsAt, bytesAt, bitWidth };
      await workspace.stream.dispatch(COUNT, Math.ceil(count / ROWS_PER_THREAD), [batch.block, this.#block], {
        ...layout,
        limit,
        strayAt: this.#counts.length,
      });
    });
  }

  async finish(): Promise<Uint32Array> {
    await this.#workspace.exclusively(() => this.evict());
    if (this.#strays > 0)
      throw dataError("The file is damaged: a dictionary index is out of range. Replace it, or write it again.");
    return this.#counts;
  }

  async evict(): Promise<void> {
    using block = this.#block;
    this.#block = undefined;
    this.#workspace.forget(this);
    if (!block) return;
    using scope = this.#scope.fork();
    const counts = this.#counts;
    const added = await this.#workspace.stream.read(block, 0, scope.allocate(Uint32Array, counts.length + 1));
    for (let index = 0; index < counts.length; index++) counts[index] += added[index];
    this.#strays += added[counts.length];
  }
}
