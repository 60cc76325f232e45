import type { Moments } from "@millrace/ops";
import type { IdUsage } from "../profile/id-usage.ts";
import type { VocabularySummary } from "../profile/vocabulary-summary.ts";

export type Measure = "unseenShare" | "nullShare" | "meanShift";

/** The largest change in each measure that is not drift. */
export type Limits = Readonly<Record<Measure, number>>;

export interface Check {
  readonly column: string;
  readonly measure: Measure;
  /** A share from 0 to 1, or a mean. Null where it is not known. */
  readonly expected: number | null;
  readonly found: number | null;
  /** The difference: for a mean, in the baseline's standard deviations. Null where it has no finite value. */
  readonly change: number | null;
  readonly drifted: boolean;
}

/** With fewer values than this, how many occurred once says little. */
const LEAST_SAMPLE = 1000;

const known = (value: number | undefined): number | null => (Number.isFinite(value) ? value! : null);

export const nullShare = (counts: { count: number; missing: number } | undefined): number | undefined =>
  counts && counts.missing / counts.count;

const unseenShare = ({ unseen, count, missing }: IdUsage): number => unseen / (count - missing);

/** More data of the same kind brings unseen values too: by Good and Turing, about as many as the fit saw only once. */
function expectedUnseenShare({ usage, singletons }: VocabularySummary): number {
  if (!usage || usage.count === usage.missing) return 0;
  return unseenShare({ ...usage, unseen: usage.unseen + (usage.count >= LEAST_SAMPLE ? singletons : 0) });
}

/** Compares one column's new data with its baseline. What either lacks is reported, and is never drift. */
export class Checker {
  readonly #limits: Limits;
  readonly #column: string;

  constructor(limits: Limits, column: string) {
    this.#limits = limits;
    this.#column = column;
  }

  unseen(fitted: VocabularySummary, found: IdUsage | undefined): Check {
    return this.#check("unseenShare", expectedUnseenShare(fitted), found && unseenShare(found));
  }

  nulls(expected: number | undefined, found: number | undefined): Check {
    return this.#check("nullShare", expected, found);
  }

  mean(expected: Moments | undefined, found: Moments | undefined): Check {
    const meanOf = (moments?: Moments) => (moments?.infinite ? Number.POSITIVE_INFINITY : moments?.mean.value);
    return this.#check("meanShift", meanOf(expected), meanOf(found), expected?.deviation);
  }

  #check(measure: Measure, expected = Number.NaN, found = Number.NaN, unit = 1): Check {
    const change = found === expected ? 0 : (found - expected) / unit;
    const drifted = (measure === "unseenShare" ? change : Math.abs(change)) > this.#limits[measure];
    return {
      column: this.#column,
      measure,
      expected: known(expected),
      found: known(found),
      change: known(change),
      drifted,
    };
  }
}
