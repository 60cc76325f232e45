export * from "./graph.ts";
export * from "./lanes.ts";
export * from "./nodes.ts";
export * from "./pipeline.ts";
export * from "./resident-table.ts";
