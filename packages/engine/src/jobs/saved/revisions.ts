import { usageError } from "@millrace/core";
import { realUri } from "@millrace/storage";

/** One saved state of a folder's workflow. */
export interface Revision {
  /** Of the bytes of `workflow.json`. */
  readonly digest: string;
  /** The first entry of its lineage. */
  readonly fit: string | undefined;
}

/** What a workflow last saw in the folders that it was loaded from or saved to, so that it loses nobody's update. */
export class Revisions {
  readonly #seen = new Map<string, Revision>();
  readonly #loadedFrom = new Set<string>();

  noteLoad(folder: string, revision: Revision): void {
    this.#loadedFrom.add(realUri(folder));
    this.noteSave(folder, revision);
  }

  noteSave(folder: string, revision: Revision): void {
    this.#seen.set(realUri(folder), revision);
  }

  /** Refuses to replace `present` if someone else saved it meanwhile. */
  checkReplacing(folder: string, present: Revision): void {
    const seen = this.#seen.get(realUri(folder));
    if (!seen || seen.digest === present.digest) return;
    // Between workflows that were fitted apart, the later save wins, as it does for any file.
    if (!this.#loadedFrom.has(realUri(folder)) && present.fit !== seen.fit) return;
    throw usageError(
      `${folder} has been saved by someone else since this workflow was loaded from it or saved to it, and saving now would undo that. Load it again and repeat the update, or save to another folder.`,
    );
  }
}
