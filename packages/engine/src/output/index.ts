export type { SplitRule } from "./arrangement.ts";
export * from "./destination.ts";
export { toMerlinSchema } from "./merlin-schema.ts";
export type { Layout } from "./plan-arrangement.ts";
export { type StreamOptions, streamRows } from "./stream-job.ts";
export { splitInput } from "./write-arranged.ts";
export * from "./write-job.ts";
export * from "./write-options.ts";
