export * from "./task.ts";
export * from "./workflow-cache.ts";
