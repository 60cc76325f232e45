import * as operators from "./operators/index.ts";
import { registryOf } from "./spec/operator.ts";

export const builtInOperators = registryOf(operators);
