export { dataError, quote, usageError, valuesOf, vectorOf } from "@millrace/core";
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
