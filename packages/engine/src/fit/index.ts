export * from "./fit-job.ts";
