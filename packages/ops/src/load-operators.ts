import * as operators from "./operators/basic.ts";
import { type Registry, registryOf } from "./spec/operator.ts";
import { stepsOf, type WorkflowSpec } from "./spec/spec.ts";

export const basicOperators = registryOf(operators);

/** The built-in operators, or only the basic ones if they are all that `spec` names. */
export async function loadOperators(spec?: WorkflowSpec): Promise<Registry> {
  if (spec && stepsOf(spec).every(({ op }) => basicOperators.operators.has(op))) return basicOperators;
  return (await import("./built-in-operators.ts")).builtInOperators;
}
