import type { Worker } from "node:worker_threads";
import { errorFromData, MillraceError, messageOf } from "@millrace/core";
import { openWorker } from "#workers";
import type { RunOptions, Task, TaskOutcome } from "../task.ts";
import type { ThreadMessage, ThreadSetup } from "./messages.ts";

/** One worker thread. It keeps the process alive only while it has a task. */
export class Thread {
  readonly #worker: Worker;
  #listener: ((message: ThreadMessage) => void) | undefined;
  #crash: ThreadMessage | undefined;

  constructor(setup: ThreadSetup) {
    this.#worker = openWorker();
    this.#worker.postMessage(setup, setup.gpu ? [setup.gpu.link.port] : []);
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
    await this.#worker.terminate();
  }
}
