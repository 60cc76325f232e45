import {
  allocateFixed,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  idProperties,
  plainColumn,
  type Scope,
  UINT32,
} from "@millrace/core";
import { flatten, hashTuples } from "@millrace/kernels";
import * as z from "zod";
import { withBuckets } from "../graph/buckets.ts";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import { hashKeys } from "../graph/keys.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { asCategorical, perColumn, requireKeys, settingsFor } from "../spec/options.ts";
import { groupsOf } from "../spec/selectors.ts";
import { requireScalars } from "../statistics/tuples.ts";

const Options = () =>
  z.strictObject({
    numBuckets: perColumn(
      z
        .int()
        .min(1)
        .max(2 ** 31),
    ),
  });

function toBuckets(scope: Scope, hashes: Uint32Array, count: number): FlatVector {
  const buckets = allocateFixed<Int32Array>(scope, INT32, hashes.length);
  // Half of the hashes are past int32, where `%` takes many times as long.
  for (let row = 0, out = buckets.values; row < out.length; row++)
    out[row] = hashes[row] - Math.floor(hashes[row] / count) * count;
  return buckets;
}

const asHashed = (buckets: Column, count: number): Column =>
  asCategorical(withBuckets(buckets, { kind: "hash", count }), idProperties(count));

/** A step that gives the hash of each row's tuple. A dictionary's entries are hashed once. */
function tupleHash(graph: Graph, columns: readonly Column[], name: string): Column {
  const parts = columns.map((column) => {
    requireScalars(column);
    const fitted = fittedTypeOf(column);
    return graph.mapElements(column, UINT32, (scope, values) => fixedVector(UINT32, hashKeys(scope, values, fitted)));
  });
  return graph.mapRows(parts, [plainColumn({ name, type: UINT32 })], (scope, vectors) => {
    const hashes = vectors.map((vector) => (flatten(scope, vector) as FixedVector<Uint32Array>).values);
    return [fixedVector(UINT32, hashTuples(scope, hashes))];
  })[0];
}

/** Each value's hash modulo `numBuckets`, as int32. Missing is hashed like any value. */
export const hashBucket = defineOperator({
  name: "HashBucket",
  options: Options,
  plan({ graph, columns, options }) {
    const names = columns.map(({ name }) => name);
    return settingsFor<number>("numBuckets", options.numBuckets, names).map((count, at) => {
      requireKeys(columns[at]);
      const fitted = fittedTypeOf(columns[at]);
      const buckets = graph.mapElements(columns[at], INT32, (scope, values) =>
        toBuckets(scope, hashKeys(scope, values, fitted), count),
      );
      return asHashed(buckets, count);
    });
  },
});

/** The groups, and the ungrouped columns together where the first of them stood. */
function crossesOf(columns: readonly Column[]): (readonly Column[])[] {
  const groups = groupsOf(columns);
  const lone = groups.filter(({ grouped }) => !grouped);
  return groups.flatMap((group) => {
    if (group.grouped) return [group.columns];
    return group === lone[0] ? [lone.flatMap((each) => each.columns)] : [];
  });
}

/** For each group, and for the ungrouped columns together: the tuple's hash modulo `numBuckets`, as int32. */
export const hashedCross = defineOperator({
  name: "HashedCross",
  options: Options,
  plan({ graph, columns, options }) {
    const crosses = crossesOf(columns);
    const names = crosses.map((cross) => cross.map(({ name }) => name).join("_X_"));
    return settingsFor<number>("numBuckets", options.numBuckets, names).map((count, at) => {
      const buckets = graph.mapElements(tupleHash(graph, crosses[at], names[at]), INT32, (scope, hashes) =>
        toBuckets(scope, (hashes as FixedVector<Uint32Array>).values, count),
      );
      return asHashed(buckets, count);
    });
  },
});
