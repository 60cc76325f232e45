// The mean and deviation at each position, from exact sums. Big-integer sums for every position of a genome would
// be slow and large, so a position keeps its values in up to three places, none of which rounds:
//   small whole numbers, such as genotypes and pixels, in plain sums
//   one other value and its count, such as the mean that FillMean put in the gaps
//   once it has two different other values, all of those in big-integer sums
// Where a value ends up depends only on the data, so neither the saved state nor the result depends on the order.
import {
  type FixedVector,
  fixedVector,
  isBigArray,
  type Json,
  type ListVector,
  type Scope,
  type Vector,
  valueAt,
} from "@millrace/core";
import { type ExactSums, exactSums, mergeSums, NO_SUMS, sumSmallByPosition, take } from "@millrace/kernels";
import * as z from "zod";
import type { RowStatistic } from "../graph/statistic.ts";
import { moments, momentsOf } from "./moments.ts";
import { numbersOf } from "./numbers.ts";
import {
  areAligned,
  type Grid,
  gridOf,
  positionsIn,
  requireSameSize,
  SavedLine,
  savedLength,
  saveLine,
} from "./positions.ts";

/** Squares of numbers up to this stay exact in a float64 for 2^37 rows. */
const SMALL = 255;
/** In `repeats`: the position's other values are in `spread`. */
const SPREAD = -1;
const LINES = ["counts", "sums", "squares", "others", "repeats"] as const;

type Sums = Readonly<Record<(typeof LINES)[number], Float64Array>> & { readonly spread: Map<number, ExactSums> };

/** NaN where there are too few values. */
export interface PositionMoments {
  readonly means: Float64Array;
  readonly deviations: Float64Array;
  readonly infinite: boolean;
}

function noSums(size: number): Sums {
  const [counts, sums, squares, others, repeats] = LINES.map(() => new Float64Array(size));
  return { counts, sums, squares, others, repeats, spread: new Map() };
}

function repeatedSums(value: number, count: number): ExactSums {
  if (!Number.isFinite(value)) return { ...NO_SUMS, count, infinite: true };
  let [scaled, exponent] = [value, 0];
  for (; !Number.isInteger(scaled); exponent--) scaled *= 2;
  const sum = BigInt(scaled) * BigInt(count);
  return { count, exponent, sum, squares: sum * BigInt(scaled), infinite: false };
}

const otherSums = ({ spread, others, repeats }: Sums, position: number): ExactSums =>
  spread.get(position) ?? repeatedSums(others[position], repeats[position]);

function addSpread(state: Sums, position: number, sums: ExactSums): void {
  state.spread.set(position, mergeSums(otherSums(state, position), sums));
  state.others[position] = 0;
  state.repeats[position] = SPREAD;
}

/** Adds the elements that are flagged to the big-integer sums. */
function addLeftOver(scope: Scope, state: Sums, size: number, elements: FixedVector, flags: Uint8Array): void {
  using temporary = scope.fork();
  const rows = scope.allocate(Int32Array, elements.length / size);
  for (let position = 0; position < size; position++) {
    let count = 0;
    for (let at = position; at < flags.length; at += size) if (flags[at]) rows[count++] = at;
    if (count === 0) continue;
    addSpread(state, position, exactSums(temporary, take(temporary, elements, rows.subarray(0, count)), null));
    temporary.reset();
  }
}

function addLine(line: Float64Array, added: Float64Array): void {
  for (let position = 0; position < line.length; position++) line[position] += added[position];
}

function addGrid(scope: Scope, state: Sums, { size, elements }: Grid): void {
  const { others, repeats } = state;
  const { valid, values } = elements as FixedVector;
  const numbers = numbersOf(scope, elements);
  const found = sumSmallByPosition(scope, numbers, valid, size, SMALL);
  for (const line of ["counts", "sums", "squares"] as const) addLine(state[line], found[line]);
  const exactBelow = isBigArray(values) ? 2 ** 53 : Number.POSITIVE_INFINITY;
  let leftOver: Uint8Array | undefined;
  for (let next = 0; next < found.others.length; next++) {
    const at = found.others[next];
    const value = numbers[at];
    const position = at % size;
    if (Math.abs(value) < exactBelow && (repeats[position] === 0 || others[position] === value)) {
      others[position] = value;
      repeats[position]++;
    } else {
      leftOver ??= scope.zeros(Uint8Array, numbers.length);
      leftOver[at] = 1;
    }
  }
  if (leftOver) addLeftOver(scope, state, size, fixedVector(elements.type, values), leftOver);
}

function merge(left: Sums | null, right: Sums | null): Sums | null {
  if (!left || !right) return left ?? right;
  requireSameSize(left.counts.length, right.counts.length);
  for (let position = 0; position < left.counts.length; position++) {
    left.counts[position] += right.counts[position];
    left.sums[position] += right.sums[position];
    left.squares[position] += right.squares[position];
    const [other, repeats] = [right.others[position], right.repeats[position]];
    if (repeats > 0 && (left.repeats[position] === 0 || left.others[position] === other)) {
      left.others[position] = other;
      left.repeats[position] += repeats;
    } else if (repeats !== 0) addSpread(left, position, otherSums(right, position));
  }
  return left;
}

function finish(state: Sums | null): PositionMoments | null {
  if (!state) return null;
  const [means, deviations] = [new Float64Array(state.counts.length), new Float64Array(state.counts.length)];
  let infinite = false;
  for (let position = 0; position < means.length; position++) {
    const [count, sum, squares] = [state.counts[position], state.sums[position], state.squares[position]];
    const [other, repeats] = [state.others[position], state.repeats[position]];
    if (repeats === SPREAD || count * squares >= 2 ** 53 || Math.abs(other) > 1e100) {
      const small = { ...NO_SUMS, count, sum: BigInt(sum), squares: BigInt(squares) };
      const exact = momentsOf(mergeSums(small, otherSums(state, position)));
      means[position] = exact.mean.value;
      deviations[position] = exact.deviation;
      infinite ||= exact.infinite;
      continue;
    }
    // The scatter of two sets is that of each, plus that between their means.
    const total = count + repeats;
    const within = count && (count * squares - sum * sum) / count;
    const between = count && ((other - sum / count) ** 2 * count * repeats) / total;
    means[position] = count === 0 && repeats > 0 ? other : (sum + other * repeats) / total;
    deviations[position] = total > 1 ? Math.sqrt((within + between) / (total - 1)) : Number.NaN;
  }
  return { means, deviations, infinite };
}

const SavedSums = z.lazy(() =>
  z
    .object({
      counts: SavedLine,
      sums: SavedLine,
      squares: SavedLine,
      others: SavedLine,
      repeats: SavedLine,
      spread: z.array(z.tuple([z.int().min(0), z.json().transform(moments.load)])).transform((pairs) => new Map(pairs)),
    })
    .refine((state) => areAligned(LINES.map((line) => state[line])))
    .nullable(),
);

/** A saved state stays packed until its sums are needed. Null until a list has been seen. */
type State = Sums | { readonly packed: Json & object } | null;

const unpack = (state: State): Sums | null => (state && "packed" in state ? SavedSums.parse(state.packed) : state);

/** What a position takes, and what more if it has big-integer sums: as objects, and as the JSON that is saved. */
const POSITION_BYTES = 30;
const SPREAD_BYTES = 500;
const SAMPLED_ELEMENTS = 64;

/** Whether these are measurements, such as embeddings, whose positions will all come to have big-integer sums. */
function willSpread([lists]: readonly Vector[]): boolean {
  const { elements } = lists as ListVector;
  const step = Math.ceil(elements.length / SAMPLED_ELEMENTS);
  let excess = 0;
  for (let at = 0; at < elements.length; at += step) {
    const value = Number(valueAt(elements, at));
    excess += Number.isInteger(value) && Math.abs(value) <= SMALL ? -1 : 1;
  }
  return excess > 0;
}

function heldBytes(state: State, columns?: readonly Vector[]): number {
  if (state && "packed" in state) {
    const { counts, spread } = state.packed as { counts: string; spread: readonly Json[] };
    return POSITION_BYTES * savedLength(counts) + SPREAD_BYTES * spread.length;
  }
  const size = state?.counts.length ?? positionsIn(columns);
  return POSITION_BYTES * size + SPREAD_BYTES * (columns && willSpread(columns) ? size : (state?.spread.size ?? 0));
}

/** A workflow is planned many times over, and each unpacking leaves megabytes for the garbage collector. */
const finished = new WeakMap<object, PositionMoments | null>();

export const positionMoments: RowStatistic<State, PositionMoments | null> = {
  over: "rows",
  empty: () => null,
  add(given, [lists], { scope }) {
    const grid = gridOf(scope, lists);
    if (!grid) return given;
    const state = unpack(given) ?? noSums(grid.size);
    requireSameSize(grid.size, state.counts.length);
    addGrid(scope, state, grid);
    return state;
  },
  heldBytes,
  merge: (left, right) => merge(unpack(left), unpack(right)),
  finish(state) {
    if (!state || !("packed" in state)) return finish(state);
    if (!finished.has(state.packed)) finished.set(state.packed, finish(unpack(state)));
    return finished.get(state.packed)!;
  },
  save(state) {
    if (!state || "packed" in state) return state?.packed ?? null;
    return {
      ...Object.fromEntries(LINES.map((line) => [line, saveLine(state[line])])),
      spread: [...state.spread].sort(([a], [b]) => a - b).map(([position, sums]) => [position, moments.save(sums)]),
    };
  },
  load: (saved) => (saved === null ? null : { packed: saved as Json & object }),
};
