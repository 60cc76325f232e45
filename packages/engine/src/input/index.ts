export * from "./input.ts";
export * from "./open-input.ts";
export * from "./scanner.ts";
export * from "./table.ts";
