// Typed wrappers of the kernels for window frames: see ../assembly/frames.ts and sliding-sums.ts.
import { allocateFixed, type FixedVector, FLOAT64, INT64, isFloat, type Scope } from "@millrace/core";
import { castValues } from "./cast.ts";
import { RESULT_CODES } from "./group-sums.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** Row `i` has the frame of rows `starts[i]` up to `ends[i]`. Neither ever decreases, and there is at least one row. */
export interface Frames {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
}

const framesAt = (scope: Scope, { starts, ends }: Frames) =>
  [address(scope, starts), address(scope, ends), starts.length] as const;

/** Numbers, dates or times in eight bytes each. */
export function wideValues(scope: Scope, vector: FixedVector): FixedVector["values"] {
  const { values, length } = vector;
  if (values.BYTES_PER_ELEMENT === 8) return values;
  if (isFloat(vector.type)) return (castValues(scope, vector, FLOAT64) as FixedVector).values;
  const wide = scope.allocate(BigInt64Array, length);
  kernelsOf(scope).widen(address(scope, values), storageCode(values), length, wide.byteOffset);
  return wide;
}

/** `base` plus the number of valid rows in each frame. */
export function countFrames(scope: Scope, valid: Uint8Array | null, frames: Frames, base: number): FixedVector {
  const counts = allocateFixed(scope, INT64, frames.starts.length);
  kernelsOf(scope).countFrames(address(scope, valid), ...framesAt(scope, frames), base, counts.values.byteOffset);
  return counts;
}

/** The first or last valid row of each frame, or -1. */
export function outerRows(scope: Scope, valid: Uint8Array | null, frames: Frames, end: "first" | "last"): Int32Array {
  const rows = scope.allocate(Int32Array, frames.starts.length);
  kernelsOf(scope).outerRows(address(scope, valid), ...framesAt(scope, frames), +(end === "last"), rows.byteOffset);
  return rows;
}

/** The row of each frame's least or greatest value, or -1. -0 is below 0. */
export function extremeRows(scope: Scope, vector: FixedVector, frames: Frames, end: "min" | "max"): Int32Array {
  const rows = scope.allocate(Int32Array, frames.starts.length);
  using temporary = scope.fork();
  const queue = temporary.allocate(Int32Array, 3 * vector.length).byteOffset;
  const column = [address(scope, vector.values), storageCode(vector.values), address(scope, vector.valid)] as const;
  kernelsOf(scope).extremeRows(...column, ...framesAt(scope, frames), +(end === "max"), queue, rows.byteOffset);
  return rows;
}

/** `integerSum` is int64, and the others are float64 with NaN for no result. */
export type SlidingResult = "integerSum" | "sum" | "mean" | "std";

/** An exact sum that values can leave again. Its results have the bits that `GroupSums` gives for the same values. */
export class SlidingSum {
  readonly #state: Uint8Array;
  readonly #result: SlidingResult;
  #rows = 0;

  constructor(owner: Scope, result: SlidingResult) {
    this.#state = owner.zeros(Uint8Array, kernelsOf(owner).slidingStateBytes());
    this.#result = result;
  }

  /** Adds values, or with a `direction` of -1 takes them out. */
  move(scope: Scope, { values, valid, length }: FixedVector, direction: 1 | -1): void {
    this.#rows += direction * length;
    const column = [address(scope, values), storageCode(values), address(scope, valid), length] as const;
    kernelsOf(scope).moveSlidingSum(this.#state.byteOffset, ...column, direction, +(this.#result === "std"));
  }

  /** The result for each frame, together with all that has been added. If anything has, the frames must overlap. */
  over(scope: Scope, { values, valid }: FixedVector, frames: Frames) {
    const result = this.#result;
    const results = allocateFixed(scope, result === "integerSum" ? INT64 : FLOAT64, frames.starts.length);
    const given = [
      address(scope, values),
      storageCode(values),
      address(scope, valid),
      ...framesAt(scope, frames),
    ] as const;
    const [kernels, out] = [kernelsOf(scope), results.values.byteOffset];
    using temporary = scope.fork();
    if (this.#rows === 0 && (result === "sum" || result === "mean")) {
      const prefixes = temporary.allocate(Float64Array, 3 * (frames.ends.at(-1)! - frames.starts[0] + 1));
      if (kernels.sumByPrefixes(...given, +(result === "mean"), prefixes.byteOffset, out))
        return { results, sawInfinity: false, overflowed: false };
    }
    const state = temporary.copy(Uint8Array, this.#state).byteOffset;
    const code = result === "integerSum" ? -1 : RESULT_CODES[result];
    const report = kernels.slideSums(state, ...given, code, +(result === "std"), out);
    return { results, sawInfinity: (report & 1) !== 0, overflowed: (report & 2) !== 0 };
  }
}
