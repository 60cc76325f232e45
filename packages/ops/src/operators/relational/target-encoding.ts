import {
  addTags,
  allocateFixed,
  type DataType,
  type FixedVector,
  FLOAT64,
  type NumberArray,
  plainColumn,
  type Scope,
  usageError,
} from "@millrace/core";
import { address, kernelsOf, mapScalarRows, type RowFunction } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import { defineOperator } from "../../spec/operator.ts";
import { FloatDtype, settingsFor } from "../../spec/options.ts";
import { groupsOf } from "../../spec/selectors.ts";
import { fitMoments } from "../../statistics/column-statistics.ts";
import { foldCells, foldsMeasure } from "./key-measures.ts";
import { listOf, Names } from "./options.ts";
import { measurePerKey } from "./per-key.ts";
import { asScalarNumbers, fixedOf } from "./shared.ts";

const UINT8: DataType = { kind: "uint8" };

const Options = () =>
  z.strictObject({
    target: Names(),
    pSmooth: z.number().min(0).default(20),
    kfold: z.int().min(1).max(255).default(3),
    foldSeed: z.int().default(42),
    dropFolds: z.boolean().default(true),
    outDtype: FloatDtype().default("float32"),
    nameSep: z.string().default("_"),
    targetMean: z.union([z.number(), z.array(z.number()), z.record(z.string(), z.number())]).optional(),
    outCol: Names().optional(),
  });
type Options = z.output<ReturnType<typeof Options>>;

/** Each row's fold, and the fold that it must leave out: its own, or none (`kfold`) if the fit did not see it. */
function planFolds(graph: Graph, rows: Column, { kfold, foldSeed }: Options): Column[] {
  const outputs = ["__fold__", "own fold"].map((name) => plainColumn({ name, type: UINT8 }));
  return graph.mapRows([graph.positions(rows)], outputs, (scope, [vector]) => {
    const { values, length } = fixedOf(scope, vector);
    const [folds, own] = outputs.map(() => allocateFixed(scope, UINT8, length));
    kernelsOf(scope).drawFolds(
      address(scope, values),
      length,
      BigInt(foldSeed),
      kfold,
      folds.values.byteOffset,
      own.values.byteOffset,
    );
    return [folds, own];
  });
}

/** `cells` are the sums and counts of each fold in turn. */
function encode(
  scope: Scope,
  cells: readonly FixedVector<Float64Array>[],
  own: Int32Array | null,
  mean: number,
  { pSmooth, outDtype }: Options,
) {
  const { length, valid } = cells[0];
  const addresses = scope.allocate(Uint32Array, cells.length);
  for (let at = 0; at < cells.length; at++) addresses[at] = address(scope, cells[at].values);
  const means = allocateFixed<Float64Array>(scope, FLOAT64, length);
  const rows = [address(scope, own), address(scope, valid), length] as const;
  kernelsOf(scope).smoothMeans(addresses.byteOffset, cells.length / 2, ...rows, mean, pSmooth, means.values.byteOffset);
  if (outDtype === "float64") return means;
  const encoded = allocateFixed<NumberArray>(scope, { kind: outDtype }, length);
  encoded.values.set(means.values);
  return encoded;
}

function givenMeans({ targetMean }: Options, names: readonly string[]): readonly number[] {
  if (!Array.isArray(targetMean))
    return targetMean === undefined ? [] : settingsFor<number>("targetMean", targetMean, names);
  if (targetMean.length === names.length) return targetMean;
  throw usageError(`targetMean has ${targetMean.length} values for ${names.length} targets. Give one for each.`);
}

/** The smoothed mean of each target for each key. Rows of the fit's own files never see the targets of their fold. */
export const targetEncoding = defineOperator({
  name: "TargetEncoding",
  options: Options,
  plan({ graph, columns, column, options }) {
    const { kfold, nameSep, dropFolds } = options;
    const targets = listOf(options.target).map((name) => asScalarNumbers(graph, column(name)));
    const groups = groupsOf(columns);
    const outNames = listOf(options.outCol ?? []);
    if (options.outCol !== undefined && outNames.length !== groups.length * targets.length)
      throw usageError(
        `outCol has ${outNames.length} names for ${groups.length * targets.length} outputs. Give one for each key and target.`,
      );
    if (kfold === 1 && !dropFolds)
      throw usageError("dropFolds is false, but with a kfold of 1 there are no folds. Raise kfold.");
    const given = givenMeans(options, listOf(options.target));
    const moments = targets.map((target) => fitMoments(graph, target));
    const measures = targets.map((_, at) => foldsMeasure(at, kfold, targets.length));
    const cellNames = targets.map((_, at) => foldCells(at, kfold).flat());

    const outputs = groups.flatMap(({ columns: parts }, group) => {
      // Folds are drawn for each key anew, which lets keys be transformed apart from each other.
      const folds = kfold > 1 ? planFolds(graph, parts[0], options) : [];
      const found = measurePerKey(graph, parts, [...targets, ...folds.slice(0, 1)], measures, cellNames.flat());
      return targets.flatMap((target, at) => {
        const name =
          outNames[group * targets.length + at] ?? `TE_${parts.map((part) => part.name).join(nameSep)}_${target.name}`;
        const schema = {
          name,
          type: { kind: options.outDtype },
          tags: addTags(target.tags, ["continuous"]),
          properties: {},
        };
        const encodeRows: RowFunction = (scope, vectors) => {
          const own = kfold > 1 ? fixedOf<Int32Array>(scope, vectors.at(-1)!).values : null;
          const cells = vectors.slice(0, 2 * kfold).map((vector) => fixedOf(scope, vector));
          return [encode(scope, cells, own, given[at] ?? moments[at].result!.mean.value, options)];
        };
        return graph.mapRows(
          [...cellNames[at].map((cell) => found.get(cell)!), ...folds.slice(1)],
          [schema],
          (scope, vectors) => mapScalarRows(scope, vectors, encodeRows),
          { needs: [moments[at]] },
        );
      });
    });
    return dropFolds ? outputs : [...outputs, planFolds(graph, columns[0], options)[0]];
  },
});
