import {
  allocateFixed,
  type DataType,
  dataError,
  elementType,
  type FixedVector,
  type FlatVector,
  INT64,
  type IntegerKind,
  integerRange,
  isFloat,
  type Scope,
  wordsOf,
} from "@millrace/core";
import { castValues, extremes } from "@millrace/kernels";
import * as z from "zod";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { FloatDtype } from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import type { Numeric } from "../statistics/numbers.ts";
import { range } from "../statistics/range.ts";

const SIGNED: readonly IntegerKind[] = ["int8", "int16", "int32", "int64"];

const doesNotFit = (value: Numeric, { kind }: DataType, remedy: string) =>
  dataError(`The value ${value} does not fit ${kind}. ${remedy}`);

function narrowIntegers(graph: Graph, column: Column): Column {
  const fitted = graph.summarise(column.name, [column], range);
  const { result } = fitted;
  if (result === null) warnOfNoValues(graph, column, "its type is unchanged");
  const holds = (kind: IntegerKind) =>
    result && result.min >= integerRange(kind)[0] && result.max <= integerRange(kind)[1];
  const kind = SIGNED.find(holds) ?? (elementType(column.type).kind as IntegerKind);
  const type = { kind };
  const [min, max] = integerRange(kind);
  const narrow = (scope: Scope, vector: FlatVector): FlatVector => {
    if (kind === "int64") return castValues(scope, vector, type);
    const ends = (extremes(scope, vector) as FixedVector | undefined)?.values ?? [];
    for (const value of ends) {
      if (value < min || value > max) throw doesNotFit(value, type, "Fit on data that covers it, or Clip it first.");
    }
    const { values } = vector as FixedVector;
    if (values instanceof Int32Array) return { ...vector, type };
    const narrowed = allocateFixed<Int32Array>(scope, type, vector.length, vector.valid);
    for (let row = 0, words = wordsOf(values); row < vector.length; row++) narrowed.values[row] = words[2 * row];
    return narrowed;
  };
  return { ...graph.mapElements(column, type, narrow, { needs: [fitted] }), properties: column.properties };
}

function convertFloats(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  const converted = castValues(scope, vector, type) as FixedVector;
  const { values, valid } = vector as FixedVector;
  for (let row = 0; row < values.length; row++) {
    if (!Number.isFinite(converted.values[row]) && Number.isFinite(values[row]) && valid?.[row] !== 0)
      throw doesNotFit(values[row], type, "Set floatDtype to float64, or Clip it first.");
  }
  return converted;
}

/** Gives signed integers the narrowest type that holds the fitted range, and floats `floatDtype`. */
export const reduceDtypeSize = defineOperator({
  name: "ReduceDtypeSize",
  options: () => z.strictObject({ floatDtype: FloatDtype().default("float32") }),
  plan: ({ graph, columns, options }) =>
    columns.map((column) => {
      const [from, floats] = [elementType(column.type), { kind: options.floatDtype }];
      let reduced = column;
      const fitted = fittedTypeOf(column);
      if (SIGNED.includes(fitted.kind as IntegerKind))
        reduced = narrowIntegers(graph, SIGNED.includes(from.kind as IntegerKind) ? column : graph.cast(column, INT64));
      else if (isFloat(fitted) && from.kind !== floats.kind)
        reduced = graph.mapElements(column, floats, (scope, values) => convertFloats(scope, values, floats));
      return withOrigin(reduced, { kind: "same", source: column });
    }),
});
