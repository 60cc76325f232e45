// What FillMean, Normalize and NormalizeMinMax share for `perPosition`.
import {
  allocateFixed,
  type DataType,
  type FlatVector,
  type ListVector,
  listVector,
  type NumberArray,
  quote,
  type Scope,
  typeName,
  usageError,
  withElementType,
  withoutIds,
} from "@millrace/core";
import { caster, flatten, scalePositions } from "@millrace/kernels";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { numbersOf } from "../statistics/numbers.ts";
import { gridOf, requireSameSize } from "../statistics/positions.ts";

/** Whether the option applies to this column. A scalar has only one position, so for it the option changes nothing. */
export function hasPositions({ name, type }: Column, perPosition: boolean): boolean {
  if (!perPosition || type.kind !== "list") return false;
  if (type.element.kind !== "list") return true;
  throw usageError(`${quote(name)} is ${typeName(type)}, but perPosition needs lists of numbers.`);
}

/** Writes a whole batch's results. Element `i` is at position `i % size`. NaN stands for missing. */
export interface PositionFunction {
  readonly size: number;
  /** Whether it gives results for missing elements too. */
  readonly fills?: boolean;
  apply(scope: Scope, out: NumberArray, numbers: NumberArray, valid: Uint8Array | null): void;
}

/** `(x - centre) / divisor + offset`, with a centre and a divisor for each position. */
export function scaling(centres: Float64Array, divisors: Float64Array, offsets?: Float64Array): PositionFunction {
  const scale = { centres, divisors, offsets };
  return { size: centres.length, apply: (scope, out, numbers) => scalePositions(scope, numbers, scale, out) };
}

/** A step on lists of numbers. If the fit saw no list at all, elements are kept where `keepUnfitted` says so. */
export function mapPositions<Result>(
  graph: Graph,
  column: Column,
  element: DataType,
  fitted: Fitted<Result | null>,
  functionOf: (result: Result) => PositionFunction,
  keepUnfitted = false,
): Column {
  const type = withElementType(column.type, element);
  // Made on first use, since most plans are never run.
  let work: PositionFunction | undefined;
  const convert = caster(type);
  return graph.mapRows(
    [column],
    [{ ...withoutIds(column), type }],
    (scope, [vector]) => {
      work ??= fitted.result ? functionOf(fitted.result) : undefined;
      if (!work && keepUnfitted) return [convert(scope, vector)];
      const lists = vector as ListVector;
      const grid = work && gridOf(scope, lists);
      const elements = grid?.elements ?? (flatten(scope, lists.elements) as FlatVector);
      const out = allocateFixed<NumberArray>(scope, element, elements.length, work?.fills ? null : elements.valid);
      if (work && grid) {
        requireSameSize(work.size, grid.size);
        work.apply(scope, out.values, numbersOf(scope, elements), elements.valid);
      } else out.values.fill(Number.NaN);
      return [listVector(type, lists.offsets, out, lists.valid)];
    },
    { needs: [fitted] },
  )[0];
}
