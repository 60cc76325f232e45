export { type Counts, coarsened, type Distribution, mergeGrids } from "./distribution.ts";
export type { IdUsage } from "./id-usage.ts";
export * from "./profile-job.ts";
export * from "./subjects.ts";
export * from "./vocabulary-summary.ts";
