export type { ColumnSchema, DataType, FlatVector, Json, Scope, Value, Vector } from "@millrace/core";
export { dataError, quote, usageError, valuesOf, vectorOf } from "@millrace/core";
export type { ExactSums, Weighted } from "@millrace/kernels";
export type {
  Aggregate,
  Column,
  FitContext,
  Fitted,
  Graph,
  Measure,
  Moments,
  Planning,
  RowStatistic,
  ValueStatistic,
} from "@millrace/ops";
export {
  asContinuous,
  asNumbers,
  defineOperator,
  definePlugin,
  fitFrequentValues,
  fitMoments,
  fitQuantileValues,
  fitRange,
  mapNumbers,
  moments,
  numbersOf,
  requireNumbers,
  withOrigin,
} from "@millrace/ops";
export * as z from "zod";
