export * from "./column-statistics.ts";
export * from "./moments.ts";
export * from "./numbers.ts";
export * from "./range.ts";
export * from "./tuples.ts";
