// Each growth of a large table rehashes it into fresh pages, which the system is slow to supply. So a table grows to
// the size that its task will probably need, rather than by doubling.
import { clamp, KiB } from "@millrace/core";
import { type GroupCount, growthPower } from "../hashing-pays.ts";

/** A smaller table grows cheaply, and has seen too few batches to tell. */
const LEAST_FORECAST_KEYS = 128 * KiB;
const SAMPLE_SPACING = 1.1;
/** A table that proves just too small has to grow once more. */
const MARGIN = 1.05;
/** These bound the cost of a wrong forecast. */
const GROWTH = { least: 1.2, most: 6 };

/** Follows how one table's keys grow with its rows. */
export class KeyForecast {
  readonly #allRows: number;
  readonly #samples: GroupCount[] = [];
  #now: GroupCount = { rows: 0, groups: 0 };

  /** `allRows` is about how many rows the table will be given. */
  constructor(allRows: number) {
    this.#allRows = allRows;
  }

  note(now: GroupCount): void {
    this.#now = now;
    if (now.groups > SAMPLE_SPACING * (this.#samples.at(-1)?.groups ?? 0)) this.#samples.push(now);
  }

  /** How many times as many keys to make room for, if it can tell. */
  get growth(): number | undefined {
    const now = this.#now;
    const earlier = this.#samples.findLast(({ groups }) => groups <= now.groups / 2);
    if (!earlier || now.groups < LEAST_FORECAST_KEYS || now.rows >= this.#allRows) return undefined;
    const wanted = MARGIN * (this.#allRows / now.rows) ** growthPower(earlier, now);
    // The last step costs the most, so it should not be a short one.
    return clamp(wanted > GROWTH.most ? Math.sqrt(wanted) : wanted, GROWTH.least, GROWTH.most);
  }
}
