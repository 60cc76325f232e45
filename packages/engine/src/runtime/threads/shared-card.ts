import type { GpuOptions } from "@millrace/gpu";
import { CardThread, type Seat } from "./card-thread.ts";

/** The devices that a pool's threads share on a card. Each is opened for its first thread. */
export class SharedCard {
  readonly #options: GpuOptions;
  readonly #threads: CardThread[] = [];

  constructor(options: GpuOptions) {
    this.#options = options;
  }

  /**
   * On the emptiest device, so that the first tasks, which are the longest, do not share one. A full pool's new thread
   * thus gets the device that its predecessor left, which frees the one's memory before it gives the other any.
   */
  takeSeat(): Seat {
    if (this.#threads.length < this.#options.devices && this.#threads.every(({ seats }) => seats > 0))
      this.#threads.push(new CardThread(this.#options));
    return this.#threads.reduce((emptiest, each) => (each.seats < emptiest.seats ? each : emptiest)).takeSeat();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#threads.map((thread) => thread.stop()));
  }
}
