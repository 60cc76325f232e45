export * from "./describe.ts";
export * from "./fit-rows.ts";
export * from "./side-tables.ts";
export * from "./stages.ts";
