export * from "./resident.ts";
export * from "./saved-workflow.ts";
