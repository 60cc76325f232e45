import type { Shader } from "../link/shader.ts";
import type { Block } from "../pool.ts";
import type { Batch, Phase } from "../stream.ts";
import type { Resident, Workspace } from "../workspace.ts";

/** A block that starts as zeros, and that batch after batch adds to. `collect` merges it into the host's totals. */
export class Totals implements Resident {
  readonly #workspace: Workspace;
  readonly #bytes: number;
  readonly #collect: (block: Block) => Promise<void>;
  #block: (Block & Disposable) | undefined;

  constructor(workspace: Workspace, bytes: number, collect: (block: Block) => Promise<void>) {
    this.#workspace = workspace;
    this.#bytes = bytes;
    this.#collect = collect;
  }

  add<Parameter extends string>(shader: Shader<Parameter>, batches: readonly Batch<Parameter>[]): Promise<void> {
    return this.#workspace.exclusively(async () => {
      for (const batch of batches) await this.#workspace.stream.run(shader, [await this.open("main")], batch);
    });
  }

  /** The block, which is cleared in this phase if it is new. Call it within an operation. */
  async open(phase: Phase): Promise<Block> {
    const workspace = this.#workspace;
    if (!this.#block) {
      this.#block = await workspace.allocate(this.#bytes);
      workspace.stream.clear(this.#block, phase);
    }
    workspace.touch(this);
    return this.#block;
  }

  finish(): Promise<void> {
    return this.#workspace.exclusively(() => this.evict());
  }

  /** Gives up the block as it is, if it is on the device. Call it within an operation. */
  detach(): (Block & Disposable) | undefined {
    const block = this.#block;
    this.#block = undefined;
    this.#workspace.forget(this);
    return block;
  }

  async evict(): Promise<void> {
    using block = this.detach();
    if (block) await this.#collect(block);
  }
}
