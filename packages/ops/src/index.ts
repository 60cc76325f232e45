import { operatorsIn, type Registry } from "./operator.ts";
import * as operators from "./operators/index.ts";

export * from "./binding/bind.ts";
export * from "./binding/conform.ts";
export * from "./binding/input-column.ts";
export { conversionOf } from "./expressions/conversions.ts";
export * from "./graph/index.ts";
export * from "./operator.ts";
export { MISSING_ID } from "./operators/categorify/options.ts";
export * from "./options.ts";
export * from "./origin.ts";
export * from "./program.ts";
export * from "./saved-document.ts";
export * from "./serving/index.ts";
export * from "./spec/selectors.ts";
export * from "./spec/spec.ts";
export * from "./spec/validate.ts";
export * from "./statistics/index.ts";

export const builtInOperators: Registry = {
  operators: new Map(operatorsIn(operators).map((operator) => [operator.name, operator])),
  plugins: [],
};
