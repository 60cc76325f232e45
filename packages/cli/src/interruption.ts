import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Turns the first Ctrl-C or SIGTERM into an abort, so that the command can clean up. A second ends the process. */
export class Interruption implements Disposable {
  /** The shell's convention for a process that a signal stopped. */
  exitStatus: number | undefined;
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;

  constructor() {
    for (const name of SIGNALS) process.on(name, this.#interrupt);
  }

  [Symbol.dispose](): void {
    for (const name of SIGNALS) process.off(name, this.#interrupt);
  }

  readonly #interrupt = (name: (typeof SIGNALS)[number]) => {
    if (this.exitStatus) process.exit(this.exitStatus);
    this.exitStatus = 128 + constants.signals[name];
    this.#controller.abort();
  };
}
