import { type Locate, strayIndexError } from "@millrace/kernels";
import type { Block } from "./pool.ts";
import type { Stream } from "./stream.ts";

const MOST_CHECKS = 1024;

/** Gathers on the device how many indices of each histogram were out of range, so that one wait checks them all. */
export class Strays {
  /** They are outside the pool, since WebGPU cannot copy within one slab. */
  static readonly BYTES = 4 * MOST_CHECKS;
  readonly #stream: Stream;
  readonly #block: Block;
  /** For each word of the block, what adds its place to an error. */
  readonly #locators: (Locate | undefined)[] = [];

  constructor(stream: Stream) {
    this.#stream = stream;
    this.#block = { buffer: stream.createBuffer(Strays.BYTES), offset: 0, size: Strays.BYTES };
  }

  async note(counts: Block, word: number, locate: Locate | undefined): Promise<void> {
    if (this.#locators.length === MOST_CHECKS) await this.check();
    const cell = this.#locators.push(locate) - 1;
    this.#stream.copy({ block: counts, word, byteLength: 4 }, this.#block.buffer, 4 * cell, "copy counts");
  }

  /** Throws if any was. */
  async check(): Promise<void> {
    const locators = this.#locators.splice(0);
    if (locators.length === 0) return;
    const first = (await this.#stream.read(this.#block, 0, new Uint32Array(locators.length))).findIndex(Boolean);
    if (first >= 0) throw strayIndexError(locators[first]);
  }
}
