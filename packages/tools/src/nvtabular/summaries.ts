import { dataError, FLOAT64, fixedVector, quote, type Scope } from "@millrace/core";
import { type ExactSums, NO_SUMS } from "@millrace/kernels";
import { type FittedState, moments, type Request, range } from "@millrace/ops";
import type { GraphNode } from "./graph-file.ts";
import { operatorName } from "./operators.ts";

const LEAST_EXPONENT = -1074;

/** A float as a whole number of the smallest float. */
function inLeastUnits(value: number): bigint {
  let [scaled, doublings] = [value, 0];
  for (; !Number.isInteger(scaled); doublings++) scaled *= 2;
  return BigInt(scaled) << BigInt(-LEAST_EXPONENT - doublings);
}

/** NVTabular saves no counts. These are the sums of two values with exactly this mean and deviation. */
function sumsWith(mean: number, deviation: number): ExactSums {
  const [centre, spread] = [mean, deviation].map(inLeastUnits);
  return {
    ...NO_SUMS,
    count: 2,
    exponent: LEAST_EXPONENT,
    sum: 2n * centre,
    squares: spread ** 2n + 2n * centre ** 2n,
  };
}

/** The state of a scaling or a median, from the numbers in its node. NaN, which was read as null, means no values. */
export function importSummary(scope: Scope, node: GraphNode, request: Request): FittedState {
  const read = (key: string): number | null => {
    const value: unknown = Reflect.get(Object(node.op_state[key]), request.name);
    if (value === null || Number.isFinite(value)) return value as number | null;
    throw dataError(
      `${operatorName(node)} (node ${node.id}) has no finite number for ${quote(request.name)} in ${quote(key)}.`,
    );
  };
  if (request.kind === "keyed" && request.statistic.result.kind === "fold") {
    const median = read("medians");
    const valueCount = median === null ? 0 : 1;
    const fold = request.statistic.result.start(valueCount);
    if (median !== null) fold.add(scope, fixedVector(FLOAT64, Float64Array.of(median)), Float64Array.of(1));
    return { valueCount, missingCount: 0, leftOutCount: 0, folded: fold.finish() };
  }
  if (operatorName(node) === "Normalize") {
    const [mean, deviation] = [read("means"), read("stds")];
    return { summary: moments.save(mean === null ? NO_SUMS : sumsWith(mean, Math.max(0, deviation ?? 0))) };
  }
  const [min, max] = [read("mins"), read("maxs")];
  return { summary: range.save(min === null || max === null ? null : { min, max }) };
}
