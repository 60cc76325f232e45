// Every export here adds one command.

export * from "./cluster/index.ts";
export * from "./data/index.ts";
export * from "./doctor/index.ts";
export { fit } from "./fit.ts";
export { generate } from "./generate.ts";
export { inspect } from "./inspect.ts";
export * from "./model/index.ts";
export { plan } from "./plan.ts";
export * from "./report/index.ts";
export { run } from "./run.ts";
export { transform } from "./transform.ts";
