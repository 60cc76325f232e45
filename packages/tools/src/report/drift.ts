import { type Moments, normalQuantile } from "@millrace/ops";
import type { IdUsage } from "../profile/id-usage.ts";
import type { VocabularySummary } from "../profile/vocabulary-summary.ts";
import type { MeanSample } from "./comparisons.ts";
import { type Distance, type Sizes, spreadOf } from "./distance.ts";
import { DEFAULT_LIMITS, type Limits, type Measure } from "./limits.ts";

export interface Check {
  readonly column: string;
  readonly measure: Measure;
  /** A share from 0 to 1, a mean, or a distance. Null where it is not known. */
  readonly expected: number | null;
  readonly found: number | null;
  /** The difference: for a mean, in the baseline's standard deviations. Null where it has no finite value. */
  readonly change: number | null;
  /** The change that is allowed: the measure's limit, or more where samples this small differ that much by chance. */
  readonly limit: number;
  readonly drifted: boolean;
}

/** About the most that a report on unchanged data should find drift, however many columns it has. */
const FALSE_ALARM_RATE = 0.01;
/** However few the rows, changes beyond these are drift. */
const MOST_BY_CHANCE = { unseenShare: 0.3, nullShare: 0.3, meanShift: 1 };
/** With fewer values than these, how many occurred once says nothing, or little. */
const LEAST_VALUES = { toAllow: 100, toExpect: 1000 };

const known = (value: number | undefined): number | null => (Number.isFinite(value) ? value! : null);

export const nullShare = (counts: { count: number; missing: number } | undefined): number | undefined =>
  counts && counts.missing / counts.count;

const unseenShare = ({ unseen, count, missing }: IdUsage): number => unseen / (count - missing);

/** Compares new data with its baseline. What either lacks is reported, and is never drift. */
export class Checker {
  readonly #limits: Limits;
  /** The chance of a false alarm in one check, and the same in standard errors. */
  readonly #probability: number;
  readonly #errors: number;

  constructor(limits: Limits, columns: number) {
    this.#limits = limits;
    this.#probability = FALSE_ALARM_RATE / (3 * Math.max(columns, 4));
    this.#errors = -normalQuantile(this.#probability / 2);
  }

  /** More data of the same kind brings unseen values too: by Good and Turing, about as many as the fit saw only once. */
  unseen(
    column: string,
    { usage, singletons, transient }: VocabularySummary,
    data: IdUsage | undefined,
    sizes: Sizes,
  ): Check {
    const values = usage ? usage.count - usage.missing : 0;
    const [leftOut, once] = values > 0 && usage ? [unseenShare(usage), singletons / values] : [0, 0];
    const count = usage?.count ?? 0;
    const expected = leftOut + (count >= LEAST_VALUES.toExpect ? once : 0);
    // The rest of the transient values may come as unseen ones too, but that is only allowed for, and not expected.
    const unsure = count >= LEAST_VALUES.toAllow && values > 0 ? leftOut + transient / values - expected : 0;
    const found = data ? unseenShare(data) : Number.NaN;
    // The count of singletons varies about twice as much as a share does.
    const chance = this.#shareByChance(expected + unsure, found, [sizes[0] / 2, sizes[1]]);
    return check(column, "unseenShare", expected, found, this.#limit("unseenShare", chance, unsure));
  }

  nulls(
    column: string,
    expected: number | undefined,
    found: number | undefined,
    sizes: Sizes,
    isEstimate = false,
  ): Check {
    const chance = this.#shareByChance(expected ?? 0, found ?? 0, sizes);
    const ofEstimate = isEstimate
      ? this.#shareByChance(expected ?? 0, found ?? 0, [sizes[0], Number.MAX_SAFE_INTEGER])
      : 0;
    const limit = Math.max(this.#limit("nullShare", chance), Math.min(ofEstimate || 0, MOST_BY_CHANCE.nullShare));
    return check(column, "nullShare", expected, found, limit);
  }

  mean(
    column: string,
    expected: Moments | undefined,
    found: Moments | undefined,
    sizes: Sizes,
    sample?: MeanSample,
  ): Check {
    const meanOf = (moments?: Moments) => (moments?.infinite ? Number.POSITIVE_INFINITY : moments?.mean.value);
    const limit = this.#limit("meanShift", this.#errors * spreadOf(sizes));
    const result = check(column, "meanShift", meanOf(expected), meanOf(found), limit, expected?.deviation);
    if (!sample || !expected?.count || expected.infinite || !found?.count) return result;
    // A sample may miss rare values altogether, and one of those can outweigh all that it has.
    const { mean, deviation } = expected;
    const shift = meanOf(found)! - mean.value;
    const missedShare = Math.min(1, -Math.log(this.#probability) / sample.values);
    const reach = shift > 0 ? sample.max - mean.value : mean.value - sample.min;
    const error = missedShare * reach + (this.#errors * deviation) / Math.sqrt(sizes[0]);
    const drifted = result.drifted && Math.abs(shift) > error;
    return { ...result, limit: Math.max(limit, known(error / deviation) ?? 0), drifted };
  }

  /** A move of the mean that was expressly allowed moves the distribution too, and is not held against it. */
  distance(column: string, distance: Distance | undefined, mean?: Check): Check {
    const shift = Math.abs(mean?.change ?? 0);
    const isAllowed = shift > DEFAULT_LIMITS.meanShift && shift <= this.#limits.meanShift;
    const isDefault = this.#limits.distance === DEFAULT_LIMITS.distance;
    const limit = Math.max(this.#limits.distance, distance?.byChance(this.#probability) ?? 0);
    return check(column, "distance", distance && 0, distance?.value, isAllowed && isDefault ? 1 : Math.min(1, limit));
  }

  /** By the normal approximation, with Yates's correction. */
  #shareByChance(expected: number, found: number, [n, m]: Sizes): number {
    const pooled = (expected / m + found / n) / (1 / m + 1 / n);
    const spread = spreadOf([n, m]);
    return this.#errors * Math.sqrt(pooled * (1 - pooled)) * spread + spread ** 2 / 2;
  }

  /** A limit that was set below the default is applied as it is. */
  #limit(measure: keyof typeof MOST_BY_CHANCE, byChance: number, unsure = 0): number {
    const given = this.#limits[measure];
    if (given < DEFAULT_LIMITS[measure]) return given;
    return Math.max(given, unsure + Math.min(byChance || 0, MOST_BY_CHANCE[measure]));
  }
}

function check(
  column: string,
  measure: Measure,
  expected = Number.NaN,
  found = Number.NaN,
  limit = 0,
  unit = 1,
): Check {
  const change = found === expected ? 0 : (found - expected) / unit;
  const drifted = (measure === "unseenShare" ? change : Math.abs(change)) > limit;
  return { column, measure, expected: known(expected), found: known(found), change: known(change), limit, drifted };
}
