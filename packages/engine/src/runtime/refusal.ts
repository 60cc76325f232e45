import { MemoryError } from "@millrace/core";
import type { MemoryBudget } from "./memory-budget.ts";

/** What the input's largest rows need. */
export interface Needs {
  readonly arenaBytes: number;
  /** For the reader, if the command that the job is part of streams its output. */
  readonly readerBytes: number;
}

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

  /** Names the limit again, knowing the whole input. */
  reconsider({ arenaBytes: measuredBytes, readerBytes }: Needs): void {
    const budget = this.#budget;
    // An arena that had room for those rows was refused something else.
    const isExplained = measuredBytes > budget.arenaBytes(1) && !budget.isOverdrawn;
    const arenaBytes = isExplained ? measuredBytes : Math.max(measuredBytes, this.neededBytes);
    this.message = `${this.#reason} ${budget.withReader(readerBytes).remedyFor(arenaBytes)}`;
  }
}
