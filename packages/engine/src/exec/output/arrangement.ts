// Where each row goes. Everything here follows from a row's position or values, the row count and a seed, and so
// is the same on any number of workers.
import { type FlatVector, type Scope, sumOf, type Vector } from "@millrace/core";
import { flatten, hashTuples, hashValues, kernelsOf } from "@millrace/kernels";

const PURPOSE = { shuffle: 1, split: 2 } as const;

export interface SplitRule {
  /** Names with their shares, which add up to 1. */
  readonly parts: readonly (readonly [name: string, fraction: number])[];
  /** Rows that agree in these columns stay together. With none, each row is drawn by itself. */
  readonly by: readonly string[];
  readonly seed: number;
}

export interface Arrangement {
  readonly totalRows: number;
  /** The seed, if rows are shuffled. */
  readonly shuffle?: number;
  readonly split?: Pick<SplitRule, "parts" | "seed"> & { readonly columns: readonly number[] };
  /** Positions among the outputs. */
  readonly partitionBy: readonly number[];
  /** How many equal ranges the output order is cut into. Each folder has a file for each. */
  readonly files: number;
}

/** The first position of one of `count` equal ranges. */
export const rangeStart = (range: number, count: number, rows: number): number =>
  Number((BigInt(range) * BigInt(rows) + BigInt(count - 1)) / BigInt(count));

export const rangeRows = (range: number, { files, totalRows }: Arrangement): number =>
  rangeStart(range + 1, files, totalRows) - rangeStart(range, files, totalRows);

export const rangeOf = (position: number, count: number, rows: number): number => Math.floor((position * count) / rows);

function permuted(scope: Scope, seed: number, purpose: number, total: number, first: number, rows: number) {
  const positions = scope.allocate(Float64Array, rows);
  kernelsOf(scope).permutePositions(seed, purpose, total, first, rows, positions.byteOffset);
  return positions;
}

/** The places in the output order of the rows from `ordinal` on. */
export function positionsOf(scope: Scope, { shuffle, totalRows }: Arrangement, ordinal: number, rows: number) {
  if (shuffle !== undefined) return permuted(scope, shuffle, PURPOSE.shuffle, totalRows, ordinal, rows);
  const positions = scope.allocate(Float64Array, rows);
  for (let row = 0; row < rows; row++) positions[row] = ordinal + row;
  return positions;
}

export const hashRows = (scope: Scope, columns: readonly Vector[]): Uint32Array =>
  hashTuples(
    scope,
    columns.map((column) => hashValues(scope, flatten(scope, column) as FlatVector)),
  );

/** The number of each row's split. By row, the splits have exactly their shares; by key, about. */
export function splitsOf(
  scope: Scope,
  { split, totalRows }: Pick<Arrangement, "split" | "totalRows">,
  ordinal: number,
  columns: readonly Vector[],
  rows = columns[0].length,
) {
  const splits = scope.zeros(Int32Array, rows);
  if (!split) return splits;
  const byKey = split.columns.length > 0;
  const draws = byKey
    ? scope.allocate(Float64Array, rows)
    : permuted(scope, split.seed, PURPOSE.split, totalRows, ordinal, rows);
  if (byKey) {
    const hashes = hashRows(
      scope,
      split.columns.map((at) => columns[at]),
    );
    kernelsOf(scope).seededFractions(split.seed, PURPOSE.split, hashes.byteOffset, rows, draws.byteOffset);
  }
  for (let part = 1; part < split.parts.length; part++) {
    const before = sumOf(split.parts.slice(0, part), ([, fraction]) => fraction);
    const bound = byKey ? before : Math.round(before * totalRows);
    for (let row = 0; row < rows; row++) splits[row] += +(draws[row] >= bound);
  }
  return splits;
}
