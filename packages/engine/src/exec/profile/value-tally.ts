import { type FlatVector, type Scope, valueAt } from "@millrace/core";
import { hashValues, type Weighted } from "@millrace/kernels";
import type { CountedValue } from "./column-profile.ts";

const MOST_TEXT_BYTES = 100;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function textAt(vector: FlatVector, row: number): string {
  if (vector.layout === "fixed") return String(valueAt(vector, row));
  const [start, end] = [vector.offsets[row], vector.offsets[row + 1]];
  const text = decoder.decode(vector.bytes.subarray(start, Math.min(end, start + MOST_TEXT_BYTES)));
  return end - start > MOST_TEXT_BYTES ? `${text.replace(/\uFFFD$/, "")}\u2026` : text;
}

/** What to count: one row in `every`. */
export interface TallyPlan {
  readonly every: number;
  /** With more distinct values than this, it gives up. */
  readonly mostValues?: number;
  /** The hashes of the only values to count one by one. */
  readonly known?: readonly number[];
}

export interface Tallied {
  readonly rows: number;
  readonly total: number;
  readonly values: readonly CountedValue[];
}

/** Counts the values of a sample of text or booleans. */
export class ValueTally {
  readonly every: number;
  readonly #mostValues: number;
  readonly #known: ReadonlySet<number> | undefined;
  #values: Map<number, [hash: number, text: string, count: number]> | undefined = new Map();
  #rows = 0;
  #total = 0;

  constructor({ every, mostValues = Number.POSITIVE_INFINITY, known }: TallyPlan) {
    this.every = every;
    this.#mostValues = mostValues;
    this.#known = known && new Set(known);
  }

  get hasGivenUp(): boolean {
    return !this.#values;
  }

  add(scope: Scope, { values, weights }: Weighted, rows: number): void {
    const [counted, known, { valid }] = [this.#values!, this.#known, values];
    const hashes = hashValues(scope, values);
    this.#rows += rows;
    for (let row = 0; row < hashes.length; row++) {
      if (valid && !valid[row]) continue;
      const hash = hashes[row] | 0;
      const weight = weights ? weights[row] : 1;
      this.#total += weight;
      const entry = counted.get(hash);
      if (entry) entry[2] += weight;
      else if (!known || known.has(hash)) counted.set(hash, [hash, textAt(values, row), weight]);
      if (counted.size > this.#mostValues) {
        this.#values = undefined;
        return;
      }
    }
  }

  /** Null if it gave up. */
  finish(): Tallied | null {
    return this.#values ? { rows: this.#rows, total: this.#total, values: [...this.#values.values()] } : null;
  }
}
