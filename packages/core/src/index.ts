export * from "./arena.ts";
export * from "./errors.ts";
export * from "./parse-value.ts";
export * from "./schema.ts";
export * from "./size.ts";
export * from "./types.ts";
export * from "./values.ts";
export * from "./vector.ts";
