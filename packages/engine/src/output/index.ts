export * from "./destination.ts";
export * from "./write-job.ts";
