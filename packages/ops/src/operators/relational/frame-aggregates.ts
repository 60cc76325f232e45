// Aggregates over window frames. They have the types, and for the same rows the values, of Groupby's.
import {
  type DataType,
  dataError,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  INT64,
  isFloat,
  listVector,
  type Scope,
  sumOf,
  type Vector,
} from "@millrace/core";
import {
  checkOffset,
  concat,
  countFrames,
  countValid,
  extremeRows,
  type Frames,
  maskNaN,
  outerRows,
  SlidingSum,
  slice,
  take,
  validityOf,
} from "@millrace/kernels";
import { orderOf, sortableValues } from "../../graph/groups.ts";
import { takeFound } from "../../graph/table-values.ts";
import type { FrameAggregate } from "../../graph/window.ts";
import { infiniteValue } from "./shared.ts";

function presentIn(scope: Scope, values: Vector): number {
  const valid = validityOf(scope, values);
  return valid ? countValid(scope, valid) : values.length;
}

export const countOfFrames: FrameAggregate = {
  type: INT64,
  open() {
    let inGap = 0;
    return {
      enter(scope, block) {
        inGap += presentIn(scope, block);
      },
      leave(scope, block) {
        inGap -= presentIn(scope, block);
      },
      compute: (scope, values, frames) => countFrames(scope, validityOf(scope, values), frames, inGap),
    };
  },
};

export function sumOfFrames(kind: "sum" | "mean" | "std", source: DataType): FrameAggregate {
  const result = kind === "sum" && !isFloat(source) ? "integerSum" : kind;
  return {
    type: result === "integerSum" ? INT64 : FLOAT64,
    open(owner) {
      const sum = new SlidingSum(owner, result);
      return {
        enter: (scope, block) => sum.move(scope, block as FixedVector, 1),
        leave: (scope, block) => sum.move(scope, block as FixedVector, -1),
        compute(scope, values, frames) {
          const { results, sawInfinity, overflowed } = sum.over(scope, values as FixedVector, frames);
          if (overflowed) throw dataError("A sum does not fit int64. Convert the column to float64 first.");
          if (sawInfinity && kind !== "sum") throw infiniteValue();
          return maskNaN(scope, results);
        },
      };
    },
  };
}

/** Copies of some of a gap's rows, oldest first, each with the number of the block that it came from. */
class GapRows {
  readonly held: { readonly values: Vector; readonly block: number; readonly scope: Scope }[] = [];
  readonly #owner: Scope;
  #entered = 0;
  #left = 0;

  constructor(owner: Scope) {
    this.#owner = owner;
  }

  enter(values: Vector | undefined): void {
    const block = this.#entered++;
    if (!values) return;
    const scope = this.#owner.fork();
    this.held.push({ values: concat(scope, [values]), block, scope });
  }

  leave(): void {
    if (this.held[0]?.block === this.#left++) this.held.shift()!.scope[Symbol.dispose]();
  }

  dropLast(): void {
    this.held.pop()!.scope[Symbol.dispose]();
  }

  close(): void {
    while (this.held.length > 0) this.dropLast();
  }
}

/** The values with rows put into their gap, and the same frames over those. */
function withGap(scope: Scope, values: Vector, frames: Frames, gapAt: number, gap: readonly Vector[]) {
  if (gap.length === 0) return { values, frames };
  const added = sumOf(gap, ({ length }) => length);
  const ends = scope.copy(Int32Array, frames.ends);
  for (let row = 0; row < ends.length; row++) ends[row] += added;
  const parts = [slice(scope, values, 0, gapAt), ...gap, slice(scope, values, gapAt, values.length)];
  return { values: concat(scope, parts), frames: { starts: frames.starts, ends } };
}

/** Byte arrays are compared by their ranks. */
function comparable(scope: Scope, values: FlatVector): FixedVector {
  if (values.layout === "fixed") return values;
  const order = orderOf(scope, [{ values: sortableValues(scope, values) }]);
  const ranks = scope.allocate(Int32Array, order.length);
  for (let rank = 0; rank < order.length; rank++) ranks[order[rank]] = rank;
  return fixedVector(INT32, ranks, values.valid);
}

/** Picks one value that is not missing. What it picks from a gap stands for the whole gap. */
export function pickOfFrames(kind: "first" | "last" | "min" | "max", type: DataType): FrameAggregate {
  const pick = (scope: Scope, values: Vector, frames: Frames): Int32Array =>
    kind === "first" || kind === "last"
      ? outerRows(scope, validityOf(scope, values), frames, kind)
      : extremeRows(scope, comparable(scope, values as FlatVector), frames, kind);
  const pickOne = (scope: Scope, values: Vector): number =>
    pick(scope, values, { starts: Int32Array.of(0), ends: Int32Array.of(values.length) })[0];
  return {
    type,
    open(owner) {
      // Only the blocks whose picks no later block beats are kept, so the oldest has the gap's.
      const gap = new GapRows(owner);
      return {
        enter(scope, block) {
          const row = pickOne(scope, block);
          const picked = row < 0 ? undefined : slice(scope, block, row, row + 1);
          const beatsLast = (later: Vector) => pickOne(scope, concat(scope, [gap.held.at(-1)!.values, later])) === 1;
          while (picked && gap.held.length > 0 && beatsLast(picked)) gap.dropLast();
          gap.enter(picked);
        },
        leave: () => gap.leave(),
        close: () => gap.close(),
        compute(scope, given, framed, gapAt) {
          const { values, frames } = withGap(scope, given, framed, gapAt, gap.held[0] ? [gap.held[0].values] : []);
          return takeFound(scope, [values], pick(scope, values, frames))[0];
        },
      };
    },
  };
}

function listsOf(scope: Scope, type: DataType, values: Vector, { starts, ends }: Frames): Vector {
  const offsets = scope.allocate(Int32Array, starts.length + 1);
  offsets[0] = 0;
  for (let row = 0; row < starts.length; row++) offsets[row + 1] = checkOffset(offsets[row] + ends[row] - starts[row]);
  const rows = scope.allocate(Int32Array, offsets[starts.length]);
  for (let row = 0, at = 0; row < starts.length; row++)
    for (let source = starts[row], end = ends[row]; source < end; ) rows[at++] = source++;
  return listVector(type, offsets, take(scope, values, rows));
}

/** Every value, oldest first. */
export function listOfFrames(element: DataType): FrameAggregate {
  const type: DataType = { kind: "list", element };
  return {
    type,
    isList: true,
    open(owner) {
      const gap = new GapRows(owner);
      return {
        enter: (_scope, block) => gap.enter(block),
        leave: () => gap.leave(),
        close: () => gap.close(),
        compute(scope, given, framed, gapAt) {
          const between = gap.held.map(({ values }) => values);
          const { values, frames } = withGap(scope, given, framed, gapAt, between);
          return listsOf(scope, type, values, frames);
        },
      };
    },
  };
}
