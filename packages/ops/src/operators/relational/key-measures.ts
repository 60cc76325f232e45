// What JoinGroupby and TargetEncoding keep for each key. Their tables have the rounded cells that a transform looks
// up, and the packed sums that an update continues from. Format 1 has the cells alone.
import {
  BINARY,
  type BytesVector,
  type DataType,
  dataError,
  type FixedVector,
  FLOAT64,
  fixedVector,
  INT32,
  INT64,
  quote,
  type Scope,
} from "@millrace/core";
import {
  extremesIn,
  GROUP_RANGES,
  type GroupAccumulator,
  GroupSums,
  inStateSteps,
  readPacked,
  restoreSums,
  type SumResult,
  sequence,
  slice,
} from "@millrace/kernels";
import type { AccumulatedMeasure, SavedRows } from "../../graph/statistic.ts";

type Cells = (name: string) => FixedVector;
/** Fills empty states from a table's cells for the same keys. */
type Restore = (scope: Scope, states: Uint8Array, cell: Cells) => void;

function restored(owner: Scope, accumulator: GroupAccumulator, table: SavedRows, restore: Restore): BytesVector {
  return inStateSteps(owner, accumulator, table.rows, (scope, states, start, end) => {
    restore(scope, states, (name) => {
      const column = table.column(name);
      if (!column) throw dataError(`A saved table lacks its column ${quote(name)}. Fit the workflow again.`);
      return slice(scope, column, start, end) as FixedVector;
    });
    return [accumulator.pack(scope, states)];
  })[0] as BytesVector;
}

interface SumsOptions {
  readonly inputs: readonly number[];
  /** The name of the packed sums' column. */
  readonly state: string;
  readonly results: readonly { readonly name: string; readonly result: SumResult; readonly fold?: number }[];
  readonly fromFormat1: Restore;
}

function sumsMeasure(sums: GroupSums, { inputs, state, results, fromFormat1 }: SumsOptions): AccumulatedMeasure {
  const cell = { name: state, type: BINARY };
  return {
    cells: [cell],
    accumulator: sums,
    inputs,
    saved: [...results.map(({ name, result }) => ({ name, type: result === "wrappedSum" ? INT64 : FLOAT64 })), cell],
    save: (owner, packed) => [
      ...readPacked(owner, sums, packed, (scope, states) =>
        results.map(({ result, fold }) => sums.finish(scope, states, result, fold)),
      ),
      packed,
    ],
    load: (scope, table) =>
      (table.column(state) as BytesVector | undefined) ?? restored(scope, sums, table, fromFormat1),
  };
}

const floats = ({ values }: FixedVector) => values as Float64Array;

/** The names of the sum and the count of a target in each fold. */
export const foldCells = (target: number, kfold: number): [sum: string, count: string][] =>
  Array.from({ length: kfold }, (_, fold) => [`sum_${target}_${fold}`, `count_${target}_${fold}`]);

/** The sum and the count of input `target` in each fold. With several folds, input `foldInput` says which. */
export function foldsMeasure(target: number, kfold: number, foldInput: number): AccumulatedMeasure {
  const sums = new GroupSums({ folds: kfold });
  const names = foldCells(target, kfold);
  return sumsMeasure(sums, {
    inputs: kfold > 1 ? [target, foldInput] : [target],
    state: `state_${target}`,
    results: names.flatMap(([sum, count], fold) => [
      { name: sum, result: "sum", fold },
      { name: count, result: "count", fold },
    ]),
    fromFormat1(scope, states, cell) {
      for (const [fold, [sum, count]] of names.entries())
        restoreSums(scope, sums, states, { counts: floats(cell(count)), terms: [cell(sum)] }, fold);
    },
  });
}

/** `squares` is the sum of squared deviations, `integerSum` is modulo 2^64, and only format 1 has `sumError`. */
export const momentCells = (number: number, integerSumNumber: number | undefined) => ({
  count: `count_${number}`,
  sum: `sum_${number}`,
  sumError: `sum_error_${number}`,
  squares: `squares_${number}`,
  state: `state_${number}`,
  integerSum: integerSumNumber === undefined ? undefined : `sum_${integerSumNumber}`,
});

/** What each sum of integers lost by wrapping: a multiple of 2^64. */
function wrappedAway(scope: Scope, wrapped: FixedVector, rounded: FixedVector): FixedVector {
  const lost = scope.copy(Float64Array, rounded.values);
  for (let key = 0; key < lost.length; key++)
    lost[key] = Math.round((lost[key] - Number(wrapped.values[key])) / 2 ** 64) * 2 ** 64;
  return fixedVector(FLOAT64, lost);
}

export function momentsMeasure(
  input: number,
  { count, sum, sumError, squares, state, integerSum }: ReturnType<typeof momentCells>,
  withSquares: boolean,
): AccumulatedMeasure {
  const sums = new GroupSums({ withSquares });
  return sumsMeasure(sums, {
    inputs: [input],
    state,
    results: [
      { name: count, result: "count" },
      { name: sum, result: "sum" },
      ...(withSquares ? [{ name: squares, result: "squaredDeviations" } as const] : []),
      ...(integerSum ? [{ name: integerSum, result: "wrappedSum" } as const] : []),
    ],
    fromFormat1(scope, states, cell) {
      const terms = integerSum
        ? [cell(integerSum), wrappedAway(scope, cell(integerSum), cell(sum))]
        : [cell(sum), cell(sumError)];
      restoreSums(scope, sums, states, {
        counts: floats(cell(count)),
        terms,
        squaredDeviations: floats(cell(squares)),
      });
    },
  });
}

/** `seen` is 1 for a key that had any values, and otherwise 0. */
export const rangeCells = (number: number) => ({ seen: `seen_${number}`, min: `min_${number}`, max: `max_${number}` });

/** Its cells lose nothing, so its state is not saved. */
export const rangeMeasure = (
  input: number,
  { seen, min, max }: ReturnType<typeof rangeCells>,
  type: DataType,
): AccumulatedMeasure => ({
  cells: [{ name: `range_${input}`, type: BINARY }],
  accumulator: GROUP_RANGES,
  inputs: [input],
  saved: [
    { name: seen, type: INT32 },
    { name: min, type },
    { name: max, type },
  ],
  save: (owner, packed) =>
    readPacked(owner, GROUP_RANGES, packed, (scope, states) => {
      const ends = [extremesIn(scope, states, type, "min"), extremesIn(scope, states, type, "max")];
      const flags = scope.allocate(Int32Array, ends[0].length);
      flags.set(ends[0].valid!);
      return [fixedVector(INT32, flags), ...ends.map(({ values }) => fixedVector(type, values))];
    }),
  load: (owner, table) =>
    restored(owner, GROUP_RANGES, table, (scope, states, cell) => {
      const flags = cell(seen).values as Int32Array;
      const valid = scope.allocate(Uint8Array, flags.length);
      valid.set(flags);
      for (const end of [min, max])
        GROUP_RANGES.add(scope, states, sequence(scope, valid.length), [{ ...cell(end), valid }]);
    }),
});
