import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { MessagePort, Worker } from "node:worker_threads";
import { errorFromData, MillraceError, messageOf } from "@millrace/core";
import { openWorker, workerThreads } from "#workers";
import type { RunOptions, Task, TaskOutcome } from "../task.ts";
import type { ThreadMessage, ThreadSetup } from "./messages.ts";

/** After this long, a thread that has not closed its GPU never will. */
const CLOSING_MILLISECONDS = 30_000;

/** One worker thread. It keeps the process alive only while it has a task. */
export class Thread {
  readonly #worker: Worker;
  readonly #devicePort: MessagePort | undefined;
  #listener: ((message: ThreadMessage) => void) | undefined;
  #crash: ThreadMessage | undefined;

  constructor(setup: ThreadSetup) {
    const link = setup.device.kind === "gpu" ? new (workerThreads().MessageChannel)() : undefined;
    this.#devicePort = link?.port1;
    this.#worker = openWorker(link?.port2);
    this.#worker.postMessage(setup);
    const crashed = (reason: string) => {
      this.#crash ??= { error: { code: "internal", message: `A worker thread stopped: ${reason}` } };
      this.#listener?.(this.#crash);
    };
    this.#worker.on("message", (message: ThreadMessage) => this.#listener?.(message));
    this.#worker.on("error", (error) => crashed(messageOf(error)));
    this.#worker.on("exit", (code) => crashed(`it exited with code ${code}.`));
    this.#worker.unref();
  }

  /** After a failure or an abort the thread must be stopped, since its arena may still be in use. */
  async run(task: Task, { signal, onProgress }: RunOptions): Promise<TaskOutcome> {
    let cancel = () => {};
    this.#worker.ref();
    try {
      return await new Promise((resolve, reject) => {
        cancel = () => reject(new MillraceError("aborted", "The job was cancelled."));
        signal.addEventListener("abort", cancel);
        this.#listener = (message) => {
          if ("progress" in message) onProgress(message.progress);
          else if ("outcome" in message) resolve(message.outcome);
          else reject(errorFromData(message.error));
        };
        if (signal.aborted) cancel();
        else if (this.#crash) this.#listener(this.#crash);
        else this.#worker.postMessage(task);
      });
    } finally {
      signal.removeEventListener("abort", cancel);
      this.#listener = undefined;
      this.#worker.unref();
    }
  }

  async stop(): Promise<void> {
    this.#worker.ref();
    if (!this.#devicePort) return void (await this.#worker.terminate());
    if (!this.#crash) await this.#closeDevice(this.#devicePort);
    // Its Vulkan instance ends with it.
    await (await import("@millrace/gpu")).withDriverLock(() => this.#worker.terminate());
  }

  /** Ending a thread in the middle of GPU work can abort the whole process. */
  async #closeDevice(port: MessagePort): Promise<void> {
    const waiting = new AbortController();
    const { signal } = waiting;
    port.postMessage("close");
    const ends = [once(port, "message", { signal }), once(this.#worker, "exit", { signal })];
    await Promise.race([...ends, setTimeout(CLOSING_MILLISECONDS, undefined, { signal })]).catch(() => {});
    waiting.abort();
  }
}
