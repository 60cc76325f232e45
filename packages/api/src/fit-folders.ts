import { usageError } from "@millrace/core";
import type { FittedWorkflow, Scratch } from "@millrace/engine";

/** The scratch folders that hold a workflow's tables: those of its own fits, and those of the workflow that it is a copy of. */
export class FitFolders {
  /** Datasets made from an earlier fit still read its tables, so none is let go early. */
  readonly #own: Scratch[] = [];
  readonly #borrowed: readonly Scratch[];

  constructor(original?: FitFolders) {
    this.#borrowed = original ? [...original.#borrowed, ...original.#own] : [];
  }

  add(scratch: Scratch): void {
    this.#own.push(scratch);
  }

  /** A check that these tables are still where they are now. */
  watch({ tables }: FittedWorkflow, files: readonly string[] = Object.keys(tables)): () => void {
    const all = [...this.#borrowed, ...this.#own];
    // A folder's name is used again once it is free, so the latest of a name is the one that counts.
    const holders = files.map((file) => all.findLast(({ folder }) => tables[file].uri.startsWith(`${folder}/`)));
    return () => {
      if (holders.some((scratch) => scratch && !scratch.isHeld))
        throw usageError(
          "The workflow that this came from has been disposed of, and its tables with it. Dispose of it last, or save it and use Workflow.load.",
        );
    };
  }

  /** Removes its own folders, or leaves them for a rerun. */
  async close(how: "remove" | "release"): Promise<void> {
    for (const scratch of this.#own.splice(0)) await scratch[how]();
  }
}
