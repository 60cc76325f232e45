import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

const reading = new WeakSet<AbortSignal>();

/** Runs work that only reads. With nothing to clean up, the first Ctrl-C ends the process. */
export async function whileReading<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  reading.add(signal);
  try {
    return await work();
  } finally {
    reading.delete(signal);
  }
}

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
    if (reading.has(this.signal)) process.exit(this.exitStatus);
    this.#controller.abort();
  };
}
