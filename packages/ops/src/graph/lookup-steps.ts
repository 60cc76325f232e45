// The steps that read a fitted table. Until the table is there, they are planned and never run.
import { type FlatVector, fixedVector, INT32, type Scope, type Vector } from "@millrace/core";
import { type ElementFunction, foundFlags, mapScalarRows, type RowFunction } from "@millrace/kernels";
import { elementwiseStep, type Match, type StepNode } from "./nodes.ts";
import type { KeyedState } from "./statistic.ts";
import type { Fitted } from "./step-options.ts";

export type FittedTable = Fitted<Pick<KeyedState, "table">>;

type LookupStep = Pick<StepNode, "bind" | "lookup" | "findsRows">;

const NO_KEYS = fixedVector(INT32, new Int32Array());

export const elementLookup = (
  { result }: FittedTable,
  values: readonly string[],
  apply: (scope: Scope, keys: FlatVector, match: Match) => readonly FlatVector[],
): LookupStep => ({
  lookup: result?.table && { table: result.table, values },
  findsRows: values.length === 0,
  bind(find) {
    const each: ElementFunction = (scope, keys) => apply(scope, keys, find(scope, keys));
    return elementwiseStep(each);
  },
});

/** Gives the row that each key has in the table, which is missing where it has none, and then that row's values. */
export const rowLookup = ({ result }: FittedTable, values: readonly string[], hasVersions?: true): LookupStep => ({
  lookup: result?.table && { table: result.table, values, hasVersions, takesDictionaries: true },
  bind(find) {
    const rowsOf: RowFunction = (scope, [keys]) => {
      const match = find(scope, keys);
      return [fixedVector(INT32, match.rows, foundFlags(scope, match.rows)), ...match.values];
    };
    return (scope, keys) => mapScalarRows(scope, keys, rowsOf);
  },
});

export const wholeTableStep = (
  { result }: FittedTable,
  values: readonly string[],
  run: (scope: Scope, vector: Vector, fields: readonly Vector[]) => Vector,
): LookupStep => ({
  lookup: result?.table && { table: result.table, values, isWhole: true },
  bind:
    (find) =>
    (scope, [vector]) => [run(scope, vector, find(scope, NO_KEYS).values)],
});
