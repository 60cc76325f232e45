import { createHash } from "node:crypto";
import { Workflow } from "@millrace/api";
import { Semaphore } from "@millrace/core";
import { preparedBytes, prepareWorkflow } from "@millrace/engine";
import type { RowTransformer } from "@millrace/ops";
import { storage } from "@millrace/storage";
import { requestBytesFor } from "./request-memory.ts";

export interface Served {
  /** Follows from the workflow's contents, so replicas that serve the same one agree. */
  readonly version: string;
  readonly transformer: RowTransformer;
  readonly bytes: number;
}

/**
 * The workflow that a server answers with. A newer save is loaded beside it, and takes its place only once it is
 * ready, so that no request waits or fails, and a save that cannot be loaded changes nothing.
 */
export class LiveWorkflow {
  current!: Served;
  /** Why the save that is there now is not the one being served. */
  failure: unknown;
  /** The part of the memory limit that is left to requests, which the first workflow settles. */
  requestBytes = 0;
  readonly #bodyBytes: number;
  readonly #document: string;
  readonly #load: () => Promise<Workflow>;
  #seen: string | undefined;
  readonly #reloading = new Semaphore();

  static async open(folder: string, load: () => Promise<Workflow>, bodyBytes: number): Promise<LiveWorkflow> {
    const live = new LiveWorkflow(folder, load, bodyBytes);
    await live.reload();
    return live;
  }

  private constructor(folder: string, load: () => Promise<Workflow>, bodyBytes: number) {
    this.#bodyBytes = bodyBytes;
    this.#document = `${folder}/workflow.json`;
    this.#load = load;
  }

  /** Whether the save has changed since it was last served. */
  async isStale(): Promise<boolean> {
    return (await storage.stat(this.#document))?.version !== this.#seen;
  }

  /** Resolves to whether another workflow is now served. One reload runs at a time, so at most two are in memory. */
  reload(): Promise<boolean> {
    return this.#reloading.run(async () => {
      try {
        const isNew = await this.#replace();
        this.failure = undefined;
        return isNew;
      } catch (error) {
        this.failure = error;
        throw error;
      }
    });
  }

  async #replace(): Promise<boolean> {
    const seen = (await storage.stat(this.#document))?.version;
    const { fitted, runtime } = Workflow.internalsOf(await this.#load());
    const version = createHash("sha256").update(JSON.stringify(fitted.definition)).digest("hex").slice(0, 16);
    const isNew = version !== this.current?.version;
    if (isNew) {
      const bytes = preparedBytes(fitted);
      this.requestBytes ||= requestBytesFor(runtime.settings.memoryBytes, bytes, this.#bodyBytes);
      const transformer = await prepareWorkflow(runtime, fitted, this.requestBytes + (this.current?.bytes ?? 0));
      this.current = { version, transformer, bytes };
    }
    this.#seen = seen;
    return isNew;
  }
}
