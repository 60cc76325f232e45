export { importWorkflow } from "./nvtabular/import-job.ts";
export * from "./resident.ts";
export { Revisions } from "./revisions.ts";
export * from "./saved-workflow.ts";
export * from "./vocabulary.ts";
