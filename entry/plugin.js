export { dataError, usageError, valuesOf, vectorOf } from "@millrace/core";
export { defineOperator, fitMoments, fitRange, mapNumbers, numbersOf, requireNumbers } from "@millrace/ops";
export * as z from "zod";
