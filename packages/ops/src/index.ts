import * as operators from "./operators/index.ts";
import { operatorsIn, type Registry } from "./spec/operator.ts";

export * from "./bind.ts";
export * from "./binding/conform.ts";
export * from "./binding/input-column.ts";
export { conversionOf } from "./expressions/conversions.ts";
export { truthOf } from "./expressions/index.ts";
export * from "./expressions/predicate.ts";
export { type Buckets, bucketsOf } from "./graph/buckets.ts";
export * from "./graph/index.ts";
export * from "./graph/origin.ts";
export { MISSING_ID } from "./operators/categorify/options.ts";
export * from "./program.ts";
export * from "./saved-document.ts";
export * from "./serving/index.ts";
export * from "./spec/operator.ts";
export * from "./spec/options.ts";
export * from "./spec/selectors.ts";
export * from "./spec/spec.ts";
export * from "./spec/validate.ts";
export * from "./statistics/index.ts";

export const builtInOperators: Registry = {
  operators: new Map(operatorsIn(operators).map((operator) => [operator.name, operator])),
  plugins: [],
};
export { hasCompiledPatterns } from "./expressions/regex.ts";
export { isSingle } from "./graph/fitted-type.ts";
