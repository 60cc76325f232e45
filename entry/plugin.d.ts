export type { DataType, FlatVector, Scope, Value, Vector } from "@millrace/core";
export { dataError, usageError, valuesOf, vectorOf } from "@millrace/core";
export type { Column, Fitted, Graph, Planning, RowStatistic, ValueStatistic } from "@millrace/ops";
export { defineOperator, fitMoments, fitRange, mapNumbers, numbersOf, requireNumbers } from "@millrace/ops";
export * as z from "zod";
