export * from "./saved-workflow.ts";
