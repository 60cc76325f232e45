import {
  allocateFixed,
  arrayTypeOf,
  type ColumnSchema,
  type FixedArray,
  type FixedVector,
  FLOAT32,
  FLOAT64,
  INT64,
  isFloat,
  type NumberArray,
  type Scope,
  usageError,
  type Vector,
} from "@millrace/core";
import * as z from "zod";
import { changedKind, fittedTypeOf } from "../../graph/fitted-type.ts";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import type { Measure } from "../../graph/statistic.ts";
import { defineOperator } from "../../spec/operator.ts";
import { isDecimal } from "../../spec/options.ts";
import { groupsOf } from "../../spec/selectors.ts";
import { integerSumMeasure, momentsMeasure, rangeMeasure } from "./key-measures.ts";
import { measurePerKey } from "./per-key.ts";
import {
  asScalarNumbers,
  checkIntegerSum,
  derivedSchema,
  fixedOf,
  infiniteValue,
  listOf,
  oneOrMore,
} from "./shared.ts";

const Stat = z.enum(["count", "sum", "mean", "std", "var", "min", "max"]);
type Stat = Exclude<z.output<typeof Stat>, "count">;

/** How one statistic follows from a key's cells. */
interface Recipe {
  readonly schema: ColumnSchema;
  readonly cells: readonly string[];
  finish(scope: Scope, cells: readonly FixedVector[]): Vector;
}

const floats = (cells: readonly FixedVector[]) => cells.map(({ values }) => values as Float64Array);

function moment(scope: Scope, stat: Stat, cells: readonly FixedVector[]): Vector {
  const { length, valid } = cells[0];
  const [counts, sums, lost, squares] = floats(cells);
  const result = allocateFixed<NumberArray>(scope, stat === "sum" ? FLOAT64 : FLOAT32, length, valid);
  for (let row = 0; row < length; row++) {
    const sum = sums[row] + lost[row];
    if (stat !== "sum" && valid?.[row] !== 0 && !Number.isFinite(sum)) throw infiniteValue();
    if (stat === "sum" || stat === "mean") result.values[row] = stat === "sum" ? sum : sum / counts[row];
    else if (counts[row] < 2) result.values[row] = Number.NaN;
    else result.values[row] = (squares[row] / (counts[row] - 1)) ** (stat === "var" ? 1 : 0.5);
  }
  return result;
}

function integerSum(_scope: Scope, [exact, rough]: readonly FixedVector[]): Vector {
  const [sums] = floats([rough]);
  for (let row = 0; row < sums.length; row++)
    if (Math.abs(sums[row]) > 2 ** 62 && exact.valid?.[row] !== 0)
      checkIntegerSum(exact.values[row] as bigint, sums[row]);
  return exact;
}

function extreme(scope: Scope, [seen, values]: readonly FixedVector[]): Vector {
  const valid = scope.allocate(Uint8Array, seen.length);
  for (let row = 0; row < valid.length; row++) valid[row] = seen.valid?.[row] === 0 ? 0 : (seen.values[row] as number);
  return { ...values, valid };
}

/** The measures that some statistics need, each with the one input that it reads. */
class Measuring {
  readonly inputs: Column[] = [];
  readonly measures: Measure[] = [];

  recipes(graph: Graph, given: Column, stats: readonly Stat[]): Recipe[] {
    const numbers = arrayTypeOf(given.type) || stats.length === 0 ? given : asScalarNumbers(graph, given);
    // The saved cells have the fit's kind of number, whatever later data has.
    const fitted = isDecimal(fittedTypeOf(given)) ? FLOAT64 : fittedTypeOf(given);
    const source = changedKind(given) ? graph.cast(numbers, fitted) : numbers;
    let moments: string[] | undefined;
    let range: string[] | undefined;
    return stats.map((stat): Recipe => {
      if (stat === "min" || stat === "max") {
        range ??= this.#add(source, (input) => rangeMeasure(input, source.type));
        const { type, tags, properties } = source;
        return {
          schema: { name: stat, type, tags, properties },
          cells: [range[0], range[stat === "min" ? 1 : 2]],
          finish: extreme,
        };
      }
      moments ??= this.#add(graph.cast(asScalarNumbers(graph, numbers), FLOAT64), momentsMeasure);
      const [count, sum, lost, , squares] = moments;
      if (stat === "sum" && !isFloat(source.type)) {
        const [exact] = this.#add(graph.cast(source, INT64), integerSumMeasure);
        return { schema: derivedSchema(stat, INT64, source), cells: [exact, sum], finish: integerSum };
      }
      return {
        schema: derivedSchema(stat, stat === "sum" ? FLOAT64 : FLOAT32, source),
        cells: [count, sum, lost, ...(stat === "std" || stat === "var" ? [squares] : [])],
        finish: (scope, cells) => moment(scope, stat, cells),
      };
    });
  }

  #add(input: Column, make: (position: number) => Measure): string[] {
    const measure = make(this.inputs.length);
    this.inputs.push(input);
    this.measures.push(measure);
    return measure.cells.map(({ name }) => name);
  }
}

/** Statistics of the fit's rows with the same key, for each row. A key that the fit did not see gives missing. */
export const joinGroupby = defineOperator({
  name: "JoinGroupby",
  options: z.strictObject({
    contCols: z.union([z.string(), z.array(z.string())]),
    stats: oneOrMore(Stat).default(["count"]),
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
      const outputs = recipes.flatMap(({ name, schema, cells, finish }) =>
        graph.mapRows(
          cells.map((cell) => ({ ...found[wanted.indexOf(cell)], name: named(name) })),
          [{ ...schema, name: named(name) }],
          (scope, vectors) => [
            finish(
              scope,
              vectors.map((vector) => fixedOf<FixedArray>(scope, vector)),
            ),
          ],
        ),
      );
      return stats.includes("count") ? [{ ...found[0], name: named("count") }, ...outputs] : outputs;
    });
  },
});
