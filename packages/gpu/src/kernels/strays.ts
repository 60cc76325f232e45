import { strayIndexError } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { defineShader } from "../shader.ts";
import type { Resident, Workspace } from "../workspace.ts";

const MOST_CHECKS = 1024;

/** A kernel, since WebGPU cannot copy within one slab. */
const NOTE = defineShader({
  name: "note strays",
  arrays: [],
  parameters: ["source", "cell"],
  blocks: { counts: "u32", strays: "u32" },
  rowsPerThread: 1,
  passes: [/* wgsl */ "fn run(row: u32) { strays[p.cell] = counts[p.source]; }"],
});

/** Gathers on the device how many indices of each histogram were out of range, so that one wait checks them all. */
export class Strays implements Resident {
  readonly #workspace: Workspace;
  /** For each word of the block, what adds its place to an error. */
  readonly #locators: ((error: unknown) => unknown)[] = [];
  #block: (Block & Disposable) | undefined;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** Makes room for one `note`, which may push tables out of the pool. */
  async prepare(): Promise<void> {
    if (this.#locators.length === MOST_CHECKS) await this.evict();
    this.#block ??= await this.#workspace.allocate(4 * MOST_CHECKS);
    this.#workspace.touch(this);
  }

  async note(counts: Block, word: number, locate: (error: unknown) => unknown): Promise<void> {
    const parameters = { source: word, cell: this.#locators.push(locate) - 1 };
    await this.#workspace.stream.run(NOTE, [counts, this.#block!], { rows: 1, arrays: [], parameters });
  }

  /** Throws if any was. */
  async evict(): Promise<void> {
    using block = this.#block;
    const locators = this.#locators.splice(0);
    this.#block = undefined;
    this.#workspace.forget(this);
    if (!block) return;
    const first = (await this.#workspace.stream.read(block, 0, new Uint32Array(locators.length))).findIndex(Boolean);
    if (first >= 0) throw locators[first](strayIndexError());
  }
}
