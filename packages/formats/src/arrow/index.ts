export { fromHalf } from "../float16.ts";
export { batchesFromArrow } from "./from-arrow.ts";
export * from "./ipc-reader.ts";
export { ARROW, loadArrow } from "./library.ts";
export * from "./to-arrow.ts";
export { fieldsFromArrow } from "./types.ts";
