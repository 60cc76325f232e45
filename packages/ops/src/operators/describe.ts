// Operators that leave the data alone, and record what the fit saw in the schema.

import {
  BOOL,
  type BytesVector,
  elementType,
  fixedVector,
  INT32,
  isNested,
  isNumeric,
  type Json,
  type ListVector,
  typeName,
} from "@millrace/core";
import { flatten, validityOf } from "@millrace/kernels";
import { fittedColumnType } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { KeyFold } from "../graph/statistic.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers, NoOptions } from "../spec/options.ts";
import { fitMoments, warnOfNoValues } from "../statistics/column-statistics.ts";
import { moments } from "../statistics/moments.ts";
import { lengthsOf, saveNumber } from "../statistics/numbers.ts";
import { range } from "../statistics/range.ts";

const lengths = (graph: Graph, column: Column): Column =>
  graph.mapRows([column], [{ ...column, type: INT32 }], (scope, [vector]) => {
    const plain = flatten(scope, vector) as BytesVector | ListVector;
    return [fixedVector(INT32, lengthsOf(scope, plain), plain.valid)];
  })[0];

/** Records the shortest and the longest list of each list column as `value_count`. */
export const valueCount = defineOperator({
  name: "ValueCount",
  options: NoOptions,
  plan: ({ graph, columns }) =>
    columns.map((column) => {
      if (fittedColumnType(column).kind !== "list") return column;
      const { result } = graph.summarise(column.name, [lengths(graph, column)], range);
      if (result === null) warnOfNoValues(graph, column, "its lengths are unknown");
      if (!result) return column;
      const value_count = { min: Number(result.min), max: Number(result.max) };
      return { ...column, properties: { ...column.properties, value_count } };
    }),
});

function nullShare(graph: Graph, column: Column): number | null {
  const [missing] = graph.mapRows([column], [{ ...column, type: BOOL }], (scope, [vector]) => {
    const valid = validityOf(scope, vector);
    const flags = scope.zeros(Int32Array, vector.length);
    for (let row = 0; valid && row < flags.length; row++) flags[row] = 1 - valid[row];
    return [fixedVector(BOOL, flags)];
  });
  const { result } = graph.summarise(`${column.name}/missing`, [missing], moments);
  return result?.count ? result.mean.value : null;
}

function countingKeys(): KeyFold {
  let count = 0;
  return {
    add(_scope, keys) {
      count += keys.length;
    },
    finish: () => count,
  };
}

function distinctCount(graph: Graph, column: Column): Json {
  const keyType = elementType(column.type);
  if (isNested(keyType)) return null;
  const result = { kind: "fold", start: countingKeys } as const;
  return graph.countKeys(`${column.name}/distinct`, [column], { keyType, measures: [], result }).result?.folded ?? null;
}

function spread(graph: Graph, numbers: Column): Record<string, Json> {
  const { result: ends } = graph.summarise(`${numbers.name}/range`, [numbers], range);
  const { result } = fitMoments(graph, numbers, "it has no range or mean");
  return {
    min: ends ? saveNumber(ends.min) : null,
    max: ends ? saveNumber(ends.max) : null,
    mean: result?.count ? result.mean.value : null,
    std: result && result.count > 1 ? result.deviation : null,
  };
}

/** Records each column's type, null share, distinct count and spread as the property `data_stats`. */
export const dataStats = defineOperator({
  name: "DataStats",
  options: NoOptions,
  plan: ({ graph, columns }) =>
    columns.map((column) => {
      const type = fittedColumnType(column);
      const data_stats = {
        type: typeName(type),
        null_share: nullShare(graph, column),
        distinct_count: distinctCount(graph, column),
        ...((isNumeric(type) || type.kind === "bool" || (type.kind === "decimal" && !graph.numericOmitsDecimals)) &&
          spread(graph, asNumbers(graph, column))),
        ...(["string", "binary", "list"].includes(type.kind) && spread(graph, lengths(graph, column))),
      };
      return { ...column, properties: { ...column.properties, data_stats } };
    }),
});
