import { createRequire } from "node:module";
import { formatCount } from "@millrace/core";
import type { JobOptions, Progress } from "@millrace/engine";
import type { SingleBar } from "cli-progress";
import { printMessage } from "./printing.ts";

/** Work that ends sooner than this shows no progress. */
const QUIET_MILLISECONDS = 500;
const FIRST_LINE_MILLISECONDS = 2000;
const LINE_MILLISECONDS = 5000;

function formatDuration(seconds: number): string {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** A bar on a terminal, and a line now and then anywhere else. */
class ProgressDisplay implements Disposable {
  readonly #startedAt = Date.now();
  #nextLineAt = this.#startedAt + FIRST_LINE_MILLISECONDS;
  #stage = { name: "", startedAt: 0 };
  #bar: SingleBar | undefined;

  readonly update = ({ stage, fraction, rows }: Progress): void => {
    const now = Date.now();
    if (stage !== this.#stage.name) this.#stage = { name: stage, startedAt: now };
    const seconds = (now - this.#stage.startedAt) / 1000;
    if (now - this.#startedAt < QUIET_MILLISECONDS || fraction === 0 || seconds === 0) return;
    const rate = rows > 0 && fraction < 1 ? `${formatCount(rows / seconds)} rows/s, ` : "";
    // Merges may go on after the last row has been read.
    const left = fraction < 1 ? `${formatDuration((seconds * (1 - fraction)) / fraction)} left` : "finishing";
    const status = `${Math.floor(100 * fraction)}%, ${rate}${left}`;
    if (process.stderr.isTTY) this.#showBar().update(fraction, { stage, status });
    else if (now >= this.#nextLineAt) {
      printMessage(`${stage}: ${status}`);
      this.#nextLineAt = now + LINE_MILLISECONDS;
    }
  };

  [Symbol.dispose](): void {
    this.#bar?.stop();
  }

  #showBar(): SingleBar {
    if (!this.#bar) {
      const bars = createRequire(import.meta.url)("cli-progress") as typeof import("cli-progress");
      this.#bar = new bars.SingleBar(
        { format: "{stage} {bar} {status}", barsize: 24, clearOnComplete: true, linewrap: true },
        bars.Presets.shades_classic,
      );
      this.#bar.start(1, 0, { stage: "", status: "" });
    }
    return this.#bar;
  }
}

/** Runs a job with its progress on show. */
export async function withProgress<T>(signal: AbortSignal, job: (options: JobOptions) => Promise<T>): Promise<T> {
  using display = new ProgressDisplay();
  return await job({ signal, onProgress: display.update });
}
