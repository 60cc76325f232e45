export * from "./local-executor.ts";
export * from "./local-runtime.ts";
export * from "./thread-pool.ts";
