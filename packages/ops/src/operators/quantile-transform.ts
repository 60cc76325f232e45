import {
  allocateFixed,
  clamp,
  type DataType,
  elementType,
  type FixedVector,
  type FlatVector,
  type NumberArray,
  type Scope,
} from "@millrace/core";
import { boundariesBelow, repeat } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asContinuous, asNumbers, FloatDtype } from "../spec/options.ts";
import { infiniteColumn, warnOfNoValues } from "../statistics/column-statistics.ts";
import { normalQuantile, normalShare } from "../statistics/normal-distribution.ts";
import { numbersOf } from "../statistics/numbers.ts";
import {
  damagedQuantiles,
  interpolate,
  interpolated,
  placeOfShare,
  type QuantilePlace,
} from "../statistics/quantiles.ts";

const Options = () =>
  z.strictObject({
    quantiles: z.int().min(2).max(100_000).default(1000),
    output: z.enum(["uniform", "normal"]).default("uniform"),
    outDtype: FloatDtype().default("float64"),
  });
type Options = z.output<ReturnType<typeof Options>>;

/** scikit-learn's margin: for normal output, of the values that count as an end, and of the shares that it gives. */
const MARGIN = 1e-7;
const LEAST_SHARE = MARGIN - Number.EPSILON;
/** As a saved number, as text on its way between threads, and in a `Distribution`. */
const LANDMARK_BYTES = 48;

/** Rounded as scikit-learn's are, through percentages. Whether two quantiles tie can turn on the last bit. */
const evenShares = (count: number): number[] =>
  Array.from({ length: count }, (_, at) =>
    at === count - 1 && at > 0 ? 1 : (at && at * (1 / (count - 1)) * 100) / 100,
  );

/** With fewer values than quantiles, how many there are depends on the missing rows too, so every value is kept. */
const placesAmong = (count: number, wanted: number): QuantilePlace[] =>
  count < wanted
    ? Array.from({ length: count }, (_, rank) => ({ rank, steps: 0, parts: 1 }))
    : evenShares(wanted).map((share) => placeOfShare(count, share));

const SavedLandmarks = z.lazy(() => z.array(z.number().nullable()));

function valueAtShare(sorted: Float64Array, share: number): number {
  const { rank, steps, parts } = placeOfShare(sorted.length, share);
  return interpolate({ below: sorted[rank], above: sorted[rank + Math.ceil(steps)], steps, parts });
}

function fitLandmarks(graph: Graph, column: Column, wanted: number): Fitted<Float64Array> {
  const start = (count: number) => interpolated(placesAmong(count, wanted));
  const { pass, result } = graph.countKeys(column.name, [column], {
    keyType: elementType(column.type),
    measures: [],
    result: { kind: "fold", start, heldBytes: LANDMARK_BYTES * wanted },
  });
  if (!result) return { pass, result };
  const { valueCount, missingCount, folded } = result;
  const { data: saved } = SavedLandmarks.safeParse(folded);
  if (saved?.length !== Math.min(valueCount, wanted)) throw damagedQuantiles(column);
  if (saved.includes(null)) throw infiniteColumn(column, "quantiles to interpolate");
  const values = Float64Array.from(saved as number[]);
  if (valueCount === 0 || valueCount >= wanted) return { pass, result: values };
  const shares = evenShares(Math.min(wanted, valueCount + missingCount));
  return { pass, result: Float64Array.from(shares, (share) => valueAtShare(values, share)) };
}

/** The distribution function that runs straight from each quantile to the next. */
class Distribution {
  readonly #landmarks: Float64Array;
  readonly #isNormal: boolean;
  /** For each landmark, the middle of the places that have its value. */
  readonly #middles: Float64Array;

  constructor(landmarks: Float64Array, isNormal: boolean) {
    this.#landmarks = landmarks;
    this.#isNormal = isNormal;
    let first = 0;
    this.#middles = landmarks.map((value, at) => {
      if (value !== landmarks[first]) first = at;
      return (first + at) / 2;
    });
  }

  apply(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
    const [landmarks, middles, isNormal] = [this.#landmarks, this.#middles, this.#isNormal];
    const last = landmarks.length - 1;
    const margin = isNormal ? MARGIN : 0;
    const numbers = numbersOf(scope, vector);
    const passed = boundariesBelow(scope, vector as FixedVector, landmarks).values;
    const result = allocateFixed<NumberArray>(scope, type, vector.length, vector.valid);
    for (let row = 0, out = result.values; row < out.length; row++) {
      const x = numbers[row];
      const at = passed[row] - 1;
      let share: number;
      if (at < 0 || x === landmarks[0] || x - margin < landmarks[0]) share = 0;
      else if (at === last || x + margin > landmarks[last]) share = 1;
      else if (x === landmarks[at]) share = middles[at] / last;
      else share = (at + (x - landmarks[at]) / (landmarks[at + 1] - landmarks[at])) / last;
      out[row] = isNormal ? normalQuantile(Math.min(Math.max(share, LEAST_SHARE), 1 - LEAST_SHARE)) : share;
    }
    return result;
  }

  invert(output: number): number {
    const share = this.#isNormal ? normalShare(output) : output;
    const isEnd = this.#isNormal && Math.min(share, 1 - share) < 2 * MARGIN;
    return valueAtShare(this.#landmarks, isEnd ? Math.round(share) : clamp(share, 0, 1));
  }
}

function transform(graph: Graph, column: Column, options: Options): Column {
  const type = { kind: options.outDtype };
  const fitted = fitLandmarks(graph, column, options.quantiles);
  if (fitted.result?.length === 0) warnOfNoValues(graph, column);
  if (!fitted.result?.length) {
    const missing = (scope: Scope, { length }: FlatVector) => repeat(scope, type, null, length) as FlatVector;
    return graph.mapElements(column, type, missing, { needs: [fitted] });
  }
  const distribution = new Distribution(fitted.result, options.output === "normal");
  const output = graph.mapElements(column, type, (scope, values) => distribution.apply(scope, values, type));
  return withOrigin(output, { kind: "function", source: column, invert: (value) => distribution.invert(value) });
}

/** Each value's place in the fitted distribution: from 0 to 1, or as a standard normal value. Missing stays missing. */
export const quantileTransform = defineOperator({
  name: "QuantileTransform",
  options: Options,
  plan: ({ graph, columns, options }) =>
    columns.map((column) => asContinuous(transform(graph, asNumbers(graph, column), options))),
});
