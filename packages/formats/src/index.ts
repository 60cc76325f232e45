export * from "./arrow/index.ts";
export * from "./batches.ts";
export * from "./byte-buffer.ts";
export * from "./parquet/index.ts";
export type { Seal, Sealing } from "./parquet/seal.ts";
export * from "./plink/index.ts";
export * from "./text/index.ts";
