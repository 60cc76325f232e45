import { MemoryError } from "@millrace/core";
import type { MemoryBudget } from "./memory-budget.ts";

/** A job that does not fit its limit. The message ends with the limit that would do. */
export class Refusal extends MemoryError {
  readonly #reason: string;
  readonly #budget: MemoryBudget;

  /** `neededBytes` is the arena that would do, as far as the refused work can tell. */
  constructor(reason: string, neededBytes: number, budget: MemoryBudget) {
    super(`${reason} ${budget.remedyFor(neededBytes)}`, neededBytes);
    this.#reason = reason;
    this.#budget = budget;
  }

  /**
   * Names the limit again, knowing the arena that the input's largest rows need. It also leaves room for the reader
   * of a stream that is still to come.
   */
  reconsider(measuredBytes: number, readerBytes: number): void {
    const budget = this.#budget;
    // An arena that had room for those rows was refused something else.
    const isExplained = measuredBytes > budget.arenaBytes(1) && !budget.isOverdrawn;
    const arenaBytes = isExplained ? measuredBytes : Math.max(measuredBytes, this.neededBytes);
    this.message = `${this.#reason} ${budget.withReader(readerBytes).remedyFor(arenaBytes)}`;
  }
}
