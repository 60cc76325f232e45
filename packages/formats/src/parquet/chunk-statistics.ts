import { type BytesVector, type FlatVector, isFloat, type Scope } from "@millrace/core";
import { address, concat, extremes, kernelsOf, slice } from "@millrace/kernels";
import type { ChunkStatistics } from "./footer.ts";
import { toRecords } from "./stored-values.ts";

/** Longer bounds would bloat the footer, so a chunk with a longer value has none. */
const LONGEST_BOUND = 256;

/** Flipping a decimal's sign bit makes the order of its bytes that of its values, and flipping it again undoes that. */
function flipDecimalSigns(scope: Scope, values: FlatVector): FlatVector {
  if (values.type.kind !== "decimal") return values;
  const copy = concat(scope, [values]) as BytesVector;
  for (let row = 0; row < copy.length; row++) copy.bytes[copy.offsets[row]] ^= 128;
  return copy;
}

function boundBytes(scope: Scope, bounds: FlatVector, row: 0 | 1): Uint8Array {
  const bound = flipDecimalSigns(scope, slice(scope, bounds, row, row + 1));
  if (bound.layout === "bytes") return bound.bytes.slice(bound.offsets[0], bound.offsets[1]);
  // The format asks for -0 as a minimum and +0 as a maximum, so that both zeros are covered.
  if (isFloat(bound.type) && bound.values[0] === 0) bound.values[0] = row === 0 ? -0 : 0;
  return toRecords(scope, bound)!.slice(0, bound.type.kind === "bool" ? 1 : undefined);
}

/** The least and greatest value and the null count of a chunk that is being written. */
export class StatisticsBuilder implements Disposable {
  nullCount = 0;
  #scope: Scope;
  #bounds: FlatVector | undefined;
  #isUnbounded = false;

  constructor(scope: Scope) {
    this.#scope = scope.fork();
  }

  add(scope: Scope, values: FlatVector): void {
    if (values.layout === "bytes")
      this.#isUnbounded ||=
        kernelsOf(scope).longestByteArray(address(scope, values.offsets), values.length) > LONGEST_BOUND;
    if (this.#isUnbounded) return;
    const found = extremes(scope, flipDecimalSigns(scope, values));
    if (!found) return;
    const candidates = concat(scope, this.#bounds ? [this.#bounds, found] : [found]) as FlatVector;
    this.#scope.reset();
    this.#bounds = extremes(this.#scope, candidates);
  }

  finish(): ChunkStatistics {
    const { nullCount } = this;
    if (!this.#bounds || this.#isUnbounded) return { nullCount };
    const [min, max] = [boundBytes(this.#scope, this.#bounds, 0), boundBytes(this.#scope, this.#bounds, 1)];
    return { nullCount, min, max };
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
