export * from "./moments.ts";
export * from "./statistic.ts";
export * from "./tuples.ts";
