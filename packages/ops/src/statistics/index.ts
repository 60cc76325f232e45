export * from "./column-statistics.ts";
export * from "./components.ts";
export * from "./frequent-values.ts";
export { unequalLengths } from "./list-length.ts";
export * from "./moments.ts";
export * from "./numbers.ts";
export { fitQuantileValues } from "./quantiles.ts";
export * from "./range.ts";
export * from "./tuples.ts";
