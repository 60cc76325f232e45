import { bytesOf, type FlatVector, isFloat, type Scope } from "@millrace/core";
import { concat, extremes } from "@millrace/kernels";
import type { ChunkStatistics } from "./footer.ts";

/** Longer bounds would bloat the footer, so a chunk with one has none. */
const LONGEST_BOUND = 256;

function boundBytes(bounds: FlatVector, row: 0 | 1): Uint8Array {
  if (bounds.layout === "bytes") return bounds.bytes.slice(bounds.offsets[row], bounds.offsets[row + 1]);
  const value = bounds.values.slice(row, row + 1);
  // The format asks for -0 as a minimum and +0 as a maximum, so that both zeros are covered.
  if (isFloat(bounds.type) && value[0] === 0) value[0] = row === 0 ? -0 : 0;
  return bytesOf(value).subarray(0, bounds.type.kind === "bool" ? 1 : undefined);
}

/** The least and greatest value and the null count of a chunk that is being written. */
export class StatisticsBuilder implements Disposable {
  nullCount = 0;
  #scope: Scope;
  #bounds: FlatVector | undefined;

  constructor(scope: Scope) {
    this.#scope = scope.fork();
  }

  add(scope: Scope, values: FlatVector): void {
    const found = extremes(scope, values);
    if (!found) return;
    const candidates = concat(scope, this.#bounds ? [this.#bounds, found] : [found]) as FlatVector;
    this.#scope.reset();
    this.#bounds = extremes(this.#scope, candidates);
  }

  finish(): ChunkStatistics {
    const { nullCount } = this;
    if (!this.#bounds) return { nullCount };
    const [min, max] = [boundBytes(this.#bounds, 0), boundBytes(this.#bounds, 1)];
    return Math.max(min.length, max.length) > LONGEST_BOUND ? { nullCount } : { nullCount, min, max };
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
