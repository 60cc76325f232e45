export { type UpdateOptions, type UpdateReport, updateWorkflow } from "./update-job.ts";
