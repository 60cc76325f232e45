export * from "./accumulators.ts";
export * from "./arithmetic.ts";
export * from "./bins.ts";
export * from "./cast.ts";
export * from "./cell-kinds.ts";
export * from "./checksum.ts";
export * from "./concat.ts";
export { clipDecimals, decimalUnits, scaleOf } from "./decimals.ts";
export * from "./device.ts";
export * from "./elementwise.ts";
export * from "./exact-sums.ts";
export * from "./few-values.ts";
export * from "./frames.ts";
export * from "./group-counts.ts";
export * from "./group-integer-sums.ts";
export * from "./group-partitions.ts";
export * from "./group-ranges.ts";
export * from "./group-sums.ts";
export * from "./group-table.ts";
export * from "./hash.ts";
export * from "./key-filter.ts";
export * from "./key-table.ts";
export * from "./matrices.ts";
export * from "./narrow-words.ts";
export * from "./picks.ts";
export * from "./positions.ts";
export * from "./record-table.ts";
export * from "./restore-sums.ts";
export * from "./row-records.ts";
export * from "./rows.ts";
export * from "./runtime.ts";
export {
  canShareValues,
  createSharedTables,
  isFilled,
  type SharedTables,
  sharedBytesFor,
  type TableShape,
} from "./shared-tables.ts";
export * from "./shared-tables-view.ts";
export * from "./sort.ts";
export * from "./sparse-bins.ts";
export * from "./validity.ts";
export * from "./versions.ts";
export * from "./widening.ts";
