export * from "./bind-input.ts";
export * from "./transformed-input.ts";
