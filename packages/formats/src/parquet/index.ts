export * from "./chunk-survey.ts";
export type { StoredPages } from "./chunk-writer.ts";
export * from "./codecs.ts";
export * from "./column-reader.ts";
export * from "./columns-writer.ts";
export { CODEC } from "./constants.ts";
export * from "./file-writer.ts";
export * from "./footer.ts";
export { type ParquetField, withInt96Unit } from "./schema.ts";
