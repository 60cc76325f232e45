import { setTimeout } from "node:timers/promises";
import type { Worker } from "node:worker_threads";
import { errorFromData, MillraceError, messageOf } from "@millrace/core";
import type { GpuOptions, Link } from "@millrace/gpu";
import { openWorker, workerThreads } from "#workers";
import { loadedGpu } from "../cards.ts";
import type { CardMessage, CardOrder, CardSetup } from "./messages.ts";

/** After this long, a thread that has not closed its GPU never will. */
const CLOSING_MILLISECONDS = 30_000;

/** One thread's place on the card. Dispose of it once that thread has stopped. */
export interface Seat extends Disposable {
  readonly link: Link;
  readonly options: GpuOptions;
  /** Resolves once its device has passed the self-test. */
  readonly opened: Promise<void>;
}

const unclosed = new Set<CardThread>();

function closeAll(): void {
  loadedGpu().abandonDriverLock();
  const deadline = performance.now() + CLOSING_MILLISECONDS;
  for (const card of unclosed) card.closeBy(deadline);
}

/** Ending a thread in the middle of GPU work can abort the whole process. */
function closeAtExit(card: CardThread): void {
  unclosed.add(card);
  process.off("exit", closeAll).on("exit", closeAll);
}

/** A thread that owns a device on a card, and that others send their work to. */
export class CardThread {
  readonly #opened: Promise<void>;
  readonly #worker: Worker;
  readonly #setup: CardSetup;
  readonly #ended: Promise<void>;
  readonly #seats = new Set<number>();
  #seated = 0;
  #stopped: Promise<void> | undefined;

  constructor(options: GpuOptions) {
    const worker = openWorker("gpu-thread");
    this.#worker = worker;
    const { createBell } = loadedGpu();
    this.#setup = { options, bell: createBell(), closed: createBell() };
    worker.postMessage(this.#setup);
    this.#opened = new Promise((resolve, reject) => {
      const crashed = (reason: string) =>
        reject(new MillraceError("device", `The thread of the GPU ${options.name} stopped: ${reason}`));
      worker.on("message", (message: CardMessage) =>
        typeof message === "string" ? resolve() : reject(errorFromData(message.failure)),
      );
      worker.on("error", (error) => crashed(messageOf(error)));
      worker.on("exit", (code) => crashed(`it exited with code ${code}.`));
    });
    this.#ended = new Promise((resolve) => {
      worker.on("message", (message: CardMessage) => message === "closed" && resolve()).on("exit", () => resolve());
    });
    void this.#ended.then(() => unclosed.delete(this));
    closeAtExit(this);
    worker.ref();
    void this.#opened.catch(() => {}).then(() => this.#stopped ?? worker.unref());
  }

  get seats(): number {
    return this.#seats.size;
  }

  takeSeat(): Seat {
    const { port1, port2: port } = new (workerThreads().MessageChannel)();
    const { options, bell } = this.#setup;
    const id = this.#seated++;
    this.#seats.add(id);
    const leave = () => this.#seats.delete(id) && this.#order({ id });
    this.#order({ id, port: port1 });
    return { link: { port, bell }, options, opened: this.#opened, [Symbol.dispose]: () => void leave() };
  }

  stop(): Promise<void> {
    this.#stopped ??= this.#close();
    return this.#stopped;
  }

  /** Blocks until the device is closed, for a process that is about to end. */
  closeBy(deadline: number): void {
    this.#order("close");
    Atomics.wait(this.#setup.closed, 0, 0, deadline - performance.now());
  }

  async #close(): Promise<void> {
    this.#worker.ref();
    this.#order("close");
    await Promise.race([this.#ended, setTimeout(CLOSING_MILLISECONDS, undefined, { ref: false })]);
    unclosed.delete(this);
    // Its Vulkan instance ends with it.
    await loadedGpu().withDriverLock(() => this.#worker.terminate());
  }

  #order(order: CardOrder): void {
    this.#worker.postMessage(order, order !== "close" && order.port ? [order.port] : []);
    loadedGpu().ring(this.#setup.bell);
  }
}
