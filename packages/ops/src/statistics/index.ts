export * from "./moments.ts";
export * from "./statistic.ts";
