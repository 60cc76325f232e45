export * from "./job.ts";
export * from "./job-size.ts";
export * from "./lease.ts";
export * from "./report.ts";
export * from "./scratch.ts";
