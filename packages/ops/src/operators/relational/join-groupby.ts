import {
  allocateFixed,
  arrayTypeOf,
  type ColumnSchema,
  type DataType,
  type FixedVector,
  FLOAT32,
  FLOAT64,
  INT64,
  isFloat,
  type Scope,
  usageError,
  type Vector,
} from "@millrace/core";
import { bothValid, mapScalarRows, type RowFunction } from "@millrace/kernels";
import * as z from "zod";
import { changedKind, fittedTypeOf } from "../../graph/fitted-type.ts";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import type { AccumulatedMeasure } from "../../graph/statistic.ts";
import { defineOperator } from "../../spec/operator.ts";
import { isDecimal } from "../../spec/options.ts";
import { groupsOf } from "../../spec/selectors.ts";
import { momentCells, momentsMeasure, rangeCells, rangeMeasure } from "./key-measures.ts";
import { listOf, oneOrMore } from "./options.ts";
import { measurePerKey } from "./per-key.ts";
import { asScalarNumbers, checkedIntegerSums, derivedSchema, infiniteValue } from "./shared.ts";

const Stat = () => z.enum(["count", "sum", "mean", "std", "var", "min", "max"]);
type Stat = Exclude<z.output<ReturnType<typeof Stat>>, "count">;

/** How one statistic follows from a key's cells. */
interface Recipe {
  readonly schema: ColumnSchema;
  /** The last may be one that only a table of format 1 has. */
  readonly cells: readonly string[];
  finish(scope: Scope, cells: readonly FixedVector[]): Vector;
}

const floats = (cells: readonly FixedVector[]) => cells.map(({ values }) => values as Float64Array);

/** Format 1 kept a sum apart from its rounding error. */
function floatSum(scope: Scope, [sums, errors]: readonly FixedVector[]): FixedVector {
  if (!errors) return sums;
  const [terms, added] = floats([sums, errors]);
  const result = allocateFixed<Float64Array>(scope, FLOAT64, sums.length, sums.valid);
  for (let row = 0; row < result.length; row++) result.values[row] = terms[row] + added[row];
  return result;
}

function mean(scope: Scope, [count, ...sum]: readonly FixedVector[]): Vector {
  const [counts, sums] = floats([count, floatSum(scope, sum)]);
  const means = allocateFixed<Float32Array>(scope, FLOAT32, count.length, count.valid);
  for (let row = 0; row < means.length; row++) {
    if (!Number.isFinite(sums[row]) && count.valid?.[row] !== 0) throw infiniteValue();
    means.values[row] = sums[row] / counts[row];
  }
  return means;
}

function spread(scope: Scope, cells: readonly FixedVector[], isRoot: boolean): Vector {
  const { length, valid } = cells[0];
  const [counts, sums, squares] = floats(cells);
  const result = allocateFixed<Float32Array>(scope, FLOAT32, length, valid);
  for (let row = 0; row < length; row++) {
    if (!Number.isFinite(sums[row]) && valid?.[row] !== 0) throw infiniteValue();
    const variance = counts[row] < 2 ? Number.NaN : squares[row] / (counts[row] - 1);
    result.values[row] = isRoot ? Math.sqrt(variance) : variance;
  }
  return result;
}

function extreme(scope: Scope, [seen, values]: readonly FixedVector[]): Vector {
  const valid = scope.allocate(Uint8Array, seen.length);
  valid.set(seen.values as Int32Array);
  return { ...values, valid: bothValid(scope, valid, seen.valid) };
}

/** The measures that some statistics need, each with the one input that it reads. */
class Measuring {
  readonly inputs: Column[] = [];
  readonly measures: AccumulatedMeasure[] = [];
  /** Cells are numbered in the order in which the statistics need them. Their names are part of the saved format. */
  #nextNumber = 0;

  recipes(graph: Graph, given: Column, stats: readonly Stat[]): Recipe[] {
    const numbers = arrayTypeOf(given.type) || stats.length === 0 ? given : asScalarNumbers(graph, given);
    // The saved cells have the fit's kind of number, whatever later data has.
    const fitted = isDecimal(fittedTypeOf(given)) ? FLOAT64 : fittedTypeOf(given);
    const source = changedKind(given) ? graph.cast(numbers, fitted) : numbers;
    const numbered: { range?: number; moments?: number; integerSum?: number } = {};
    const recipes = stats.map((stat): Recipe => {
      if (stat === "min" || stat === "max") {
        numbered.range ??= this.#nextNumber++;
        const cells = rangeCells(numbered.range);
        const { type, tags, properties } = source;
        return { schema: { name: stat, type, tags, properties }, cells: [cells.seen, cells[stat]], finish: extreme };
      }
      numbered.moments ??= this.#nextNumber++;
      if (stat === "sum" && !isFloat(source.type)) numbered.integerSum = this.#nextNumber++;
      const { count, sum, sumError, squares, integerSum } = momentCells(numbered.moments, numbered.integerSum);
      const recipe = (type: DataType, cells: string[], finish: Recipe["finish"]) => ({
        schema: derivedSchema(stat, type, source),
        cells,
        finish,
      });
      if (stat === "mean") return recipe(FLOAT32, [count, sum, sumError], mean);
      if (stat !== "sum")
        return recipe(FLOAT32, [count, sum, squares], (scope, cells) => spread(scope, cells, stat === "std"));
      if (!integerSum) return recipe(FLOAT64, [sum, sumError], floatSum);
      return recipe(INT64, [integerSum, sum], (_scope, [wrapped, rounded]) => checkedIntegerSums(wrapped, rounded));
    });
    const { range, moments, integerSum } = numbered;
    if (range !== undefined)
      this.measures.push(rangeMeasure(this.inputs.push(source) - 1, rangeCells(range), source.type));
    if (moments !== undefined) {
      const input = this.inputs.push(asScalarNumbers(graph, integerSum === undefined ? numbers : source)) - 1;
      const withSquares = stats.includes("var") || stats.includes("std");
      this.measures.push(momentsMeasure(input, momentCells(moments, integerSum), withSquares));
    }
    return recipes;
  }
}

/** Statistics of the fit's rows with the same key, for each row. A key that the fit did not see gives missing. */
export const joinGroupby = defineOperator({
  name: "JoinGroupby",
  options: () =>
    z.strictObject({
      contCols: z.union([z.string(), z.array(z.string())]),
      stats: oneOrMore(Stat()).default(["count"]),
      nameSep: z.string().default("_"),
    }),
  plan({ graph, columns, column, options }) {
    const { nameSep } = options;
    const stats = listOf(options.stats);
    const others = stats.filter((stat) => stat !== "count");
    const sources = listOf(options.contCols).map(column);
    if (sources.length === 0 && others.length > 0)
      throw usageError(`contCols is empty, so there is nothing to take the ${others[0]} of.`);
    const measuring = new Measuring();
    const recipes = sources.flatMap((source) =>
      measuring
        .recipes(graph, source, others)
        .map((recipe) => ({ ...recipe, name: [source.name, recipe.schema.name].join(nameSep) })),
    );
    const wanted = [
      ...new Set([...(stats.includes("count") ? ["count"] : []), ...recipes.flatMap(({ cells }) => cells)]),
    ];
    return groupsOf(columns).flatMap(({ columns: parts }) => {
      const found = measurePerKey(graph, parts, measuring.inputs, measuring.measures, wanted);
      const named = (name: string) => [...parts.map((part) => part.name), name].join(nameSep);
      const outputs = recipes.flatMap(({ name, schema, cells, finish }) => {
        const finishRows: RowFunction = (scope, vectors) => [finish(scope, vectors as readonly FixedVector[])];
        return graph.mapRows(
          cells.flatMap((cell) => (found.has(cell) ? { ...found.get(cell)!, name: named(name) } : [])),
          [{ ...schema, name: named(name) }],
          (scope, vectors) => mapScalarRows(scope, vectors, finishRows),
        );
      });
      return stats.includes("count") ? [{ ...found.get("count")!, name: named("count") }, ...outputs] : outputs;
    });
  },
});
