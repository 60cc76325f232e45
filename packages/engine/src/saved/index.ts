export * from "./saved-workflow.ts";
export * from "./resident.ts";
