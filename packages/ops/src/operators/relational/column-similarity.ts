import {
  allocateFixed,
  type FixedArray,
  FLOAT32,
  FLOAT64,
  INT32,
  INT64,
  isInteger,
  type ListVector,
  locate,
  plainColumn,
  quote,
  type Scope,
  typeName,
  usageError,
  type Vector,
} from "@millrace/core";
import { castValues, repeat } from "@millrace/kernels";
import * as z from "zod";
import { fittedColumnType } from "../../graph/fitted-type.ts";
import type { Graph } from "../../graph/graph.ts";
import { type Column, schemaOf } from "../../graph/nodes.ts";
import { defineOperator } from "../../spec/operator.ts";
import { ColumnSet, groupsOf } from "../../spec/selectors.ts";
import { countOfGroups, sumOfGroups } from "./accumulated.ts";
import { extremeOf, listOfGroups } from "./aggregates.ts";
import { pathOptions } from "./options.ts";
import { asScalarNumbers, fixedOf } from "./shared.ts";

const Options = () =>
  z.strictObject({
    leftFeatures: z.string().min(1),
    rightFeatures: z.string().min(1).optional(),
    metric: z.enum(["tfidf", "cosine", "inner"]).default("tfidf"),
  });
type Metric = z.output<ReturnType<typeof Options>>["metric"];

interface Entries {
  readonly row: Column;
  readonly col: Column;
  readonly value: Column;
}

function requireIds(column: Column): Column {
  const type = fittedColumnType(column);
  if (isInteger(type) || type.kind === "null" || (type.kind === "decimal" && type.scale === 0)) return column;
  throw usageError(
    `${quote(column.name)} is ${typeName(column.type)}, but this needs integer ids. Put Categorify before it.`,
  );
}

/** A matrix's entries by row and column, with those at one place added up. */
function readEntries(graph: Graph, name: string, path: string): Entries {
  try {
    const side = new ColumnSet(graph.sideTable(path));
    const groupBy = ["row", "col"].map((id) => graph.cast(requireIds(side.named(id)), INT64));
    const value = graph.cast(asScalarNumbers(graph, side.named("value")), FLOAT64);
    const barrier = graph.barrier(`${name} entries`, { groupBy });
    const [row, col] = groupBy.map(barrier.carry);
    return { row, col, value: barrier.aggregate(schemaOf(value), [value], sumOfGroups(FLOAT64)) };
  } catch (error) {
    throw locate(error, path);
  }
}

/** Each value times `ln((largest row + 1) / entries in its column)`. */
function weighted(graph: Graph, name: string, { row, col, value }: Entries): Column {
  const ofGroup = (key: Column, field: string, aggregate: typeof countOfGroups) => {
    const barrier = graph.barrier(`${name} ${field}`, { groupBy: [key] });
    const result = barrier.aggregate(plainColumn({ name: field, type: INT64 }), [row], aggregate);
    return graph.fetch(key, graph.storeRows(`${name} ${field}`, [barrier.carry(key), result]), [schemaOf(result)])[0];
  };
  const everything = graph.mapElements(col, INT32, (scope, { length }) =>
    fixedOf(scope, repeat(scope, INT32, 0, length)),
  );
  const inputs = [value, ofGroup(everything, "largest", extremeOf(INT64, "max")), ofGroup(col, "count", countOfGroups)];
  return graph.mapRows(inputs, [schemaOf(value)], (scope, vectors) => {
    const [values, largest, counts] = vectors.map(
      (vector) => fixedOf(scope, castValues(scope, fixedOf<FixedArray>(scope, vector), FLOAT64)).values,
    );
    const result = allocateFixed<Float64Array>(scope, FLOAT64, values.length);
    for (let at = 0; at < values.length; at++)
      result.values[at] = values[at] * Math.log((largest[at] + 1) / counts[at]);
    return [result];
  })[0];
}

/** Stores a matrix by row. Returns the function that fetches the columns, in order, and the values of each id's row. */
function storeMatrix(graph: Graph, name: string, path: string, metric: Metric): (ids: Column) => Column[] {
  const entries = readEntries(graph, name, path);
  const barrier = graph.barrier(`${name} rows`, { groupBy: [entries.row] });
  const lists = [entries.col, metric === "tfidf" ? weighted(graph, name, entries) : entries.value].map((column) =>
    barrier.aggregate(schemaOf(column), [column], listOfGroups(column.type)),
  );
  const table = graph.storeRows(name, [barrier.carry(entries.row), ...lists]);
  return (ids) => graph.fetch(requireIds(ids), table, lists.map(schemaOf));
}

function sparseRows(scope: Scope, cols: Vector, values: Vector) {
  const { offsets, elements } = cols as ListVector;
  return {
    offsets,
    cols: fixedOf<BigInt64Array>(scope, elements).values,
    values: fixedOf(scope, (values as ListVector).elements).values,
  };
}

function squaredLength({ offsets, values }: ReturnType<typeof sparseRows>, row: number): number {
  let sum = 0;
  for (let at = offsets[row]; at < offsets[row + 1]; at++) sum += values[at] ** 2;
  return sum;
}

function similarities(scope: Scope, vectors: readonly Vector[], scaled: boolean): Vector {
  const [left, right] = [sparseRows(scope, vectors[0], vectors[1]), sparseRows(scope, vectors[2], vectors[3])];
  const result = allocateFixed<Float32Array>(scope, FLOAT32, vectors[0].length);
  for (let row = 0; row < result.length; row++) {
    let product = 0;
    for (let a = left.offsets[row], b = right.offsets[row]; a < left.offsets[row + 1] && b < right.offsets[row + 1]; ) {
      if (left.cols[a] < right.cols[b]) a++;
      else if (left.cols[a] > right.cols[b]) b++;
      else product += left.values[a++] * right.values[b++];
    }
    result.values[row] =
      scaled && product !== 0 ? product / Math.sqrt(squaredLength(left, row) * squaredLength(right, row)) : product;
  }
  return result;
}

/** For each pair of ids, the inner product of their rows in two sparse matrices. An id with no entries gives 0. */
export const columnSimilarity = defineOperator({
  name: "ColumnSimilarity",
  options: Options,
  mapPaths: pathOptions("leftFeatures", "rightFeatures"),
  plan({ graph, columns, options: { leftFeatures, rightFeatures = leftFeatures, metric } }) {
    const groups = groupsOf(columns);
    const pairs = groups.some(({ grouped }) => grouped) ? groups.map((group) => group.columns) : [columns];
    const left = storeMatrix(graph, "left", leftFeatures, metric);
    const right = rightFeatures === leftFeatures ? left : storeMatrix(graph, "right", rightFeatures, metric);
    return pairs.flatMap((pair) => {
      if (pair.length !== 2)
        throw usageError(
          `${quote(pair[0].name)} is in a group of ${pair.length}, but this needs pairs, such as [[a, b]].`,
        );
      const schema = {
        name: `${pair[0].name}_${pair[1].name}_sim`,
        type: FLOAT32,
        tags: ["continuous"],
        properties: {},
      };
      return graph.mapRows([...left(pair[0]), ...right(pair[1])], [schema], (scope, vectors) => [
        similarities(scope, vectors, metric !== "inner"),
      ]);
    });
  },
});
