export { allowedBy, confineStorage } from "../tasks/guarded-store.ts";
export * from "./local-executor.ts";
export * from "./local-runtime.ts";
export * from "./thread-pool.ts";
