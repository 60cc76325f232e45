import {
  allocateFixed,
  clamp,
  elementType,
  type FixedVector,
  FLOAT64,
  KiB,
  type ListType,
  type ListVector,
  type NumberArray,
  quote,
  type Scope,
  type Vector,
} from "@millrace/core";
import { centreRows, equalLists, multiplyAdd, topRows, zeroMatrix } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers, FloatDtype, matrixSchema } from "../spec/options.ts";
import {
  COMPONENT_FIELDS,
  denseRows,
  fitComponents,
  infiniteElement,
  type Spectrum,
} from "../statistics/components.ts";

const Options = () =>
  z.strictObject({
    components: z.int().min(1),
    whiten: z.boolean().default(false),
    outDtype: FloatDtype().default("float32"),
    tolerance: z.number().min(1e-12).max(0.1).default(1e-3),
    maxPasses: z.int().min(2).default(30),
    seed: z.int().min(0).max(0xffff_ffff).default(0),
  });
type Options = z.output<ReturnType<typeof Options>>;

/** Rows are centred about this many values at a time, which then stay in the cache. */
const STEP_VALUES = 16 * KiB;

const float64Of = (vector: Vector) => (vector as FixedVector<Float64Array>).values;

interface Projection {
  readonly name: string;
  readonly type: ListType;
  /** What each component's scores are multiplied by. */
  readonly factors: readonly number[];
}

/** A score adds up its terms in one order, so a served row has the bits that it has in a batch. */
function project(
  scope: Scope,
  lists: Vector,
  [means, byPlace]: readonly Vector[],
  { name, type, factors }: Projection,
) {
  const [width, columns] = [means.length, factors.length];
  const loadings = { values: float64Of((byPlace as ListVector).elements), rows: width, columns, stride: columns };
  const out = allocateFixed<NumberArray>(scope, type.element, lists.length * columns);
  using temporary = scope.fork();
  const { values } = denseRows(temporary, name, lists, width);
  const step = clamp(4 * Math.ceil(STEP_VALUES / (4 * width)), 1, Math.max(1, lists.length));
  const [centred, scores] = [zeroMatrix(temporary, step, width), zeroMatrix(temporary, step, columns)];
  for (let start = 0; start < lists.length; start += step) {
    const rows = topRows(centred, Math.min(step, lists.length - start));
    if (!Number.isFinite(centreRows(temporary, values.subarray(start * width), float64Of(means), rows)))
      throw infiniteElement(name);
    scores.values.fill(0);
    multiplyAdd(temporary, scores, rows, loadings);
    for (let row = 0, at = start * columns; row < rows.rows; row++)
      for (let column = 0; column < columns; column++)
        out.values[at++] = scores.values[row * scores.stride + column] * factors[column];
  }
  return equalLists(scope, type, out, lists.length);
}

function warnOfSpectrum(graph: Graph, name: string, { variances, residual, passes }: Spectrum, options: Options) {
  if (residual > options.tolerance) {
    graph.warn(
      `${quote(name)} did not converge in ${passes} passes: a residual is ${residual.toPrecision(2)} of its variance, and the tolerance is ${options.tolerance}. The last components may be noise. Raise maxPasses, or ask for fewer components.`,
    );
  }
  const rank = variances.indexOf(0);
  if (rank >= 0)
    graph.warn(
      `${quote(name)} varies in only ${rank} directions, so the later components are always 0. Ask for fewer.`,
    );
}

function reduce(graph: Graph, given: Column, options: Options): Column {
  const { name, tags } = given;
  const { components, tolerance, maxPasses, seed, whiten } = options;
  const numbers = asNumbers(graph, given);
  const isHeldAsIs = !["int64", "uint64", "uint32"].includes(elementType(numbers.type).kind);
  const column = isHeldAsIs ? numbers : graph.cast(numbers, FLOAT64);
  const fitted = fitComponents(graph, column, { components, tolerance, maxPasses, seed });
  const spectrum = fitted.result?.spectrum;
  if (spectrum) warnOfSpectrum(graph, name, spectrum, options);
  const properties = spectrum && {
    explained_variance: spectrum.variances,
    explained_variance_ratio: spectrum.variances.map((variance) => variance && variance / spectrum.totalVariance),
  };
  const schema = matrixSchema(name, { kind: options.outDtype }, components, properties, tags);
  const factors = spectrum?.variances.map((variance) => variance && (whiten ? 1 / Math.sqrt(variance) : 1)) ?? [];
  return graph.mapRowsWithTable(column, schema, fitted, COMPONENT_FIELDS, (scope, lists, fields) =>
    project(scope, lists, fields, { name, type: schema.type, factors }),
  );
}

/** Each list, centred and projected on its principal components, largest first. A missing value is an error. */
export const pca = defineOperator({
  name: "PCA",
  options: Options,
  plan: ({ graph, columns, options }) => columns.map((column) => reduce(graph, column, options)),
});
