export * from "./input.ts";
export * from "./memory-input.ts";
export * from "./open-input.ts";
export { EMPTY_ROWS, INPUT_FORMATS, InputOptions } from "./options.ts";
export * from "./scanner.ts";
export * from "./table.ts";
