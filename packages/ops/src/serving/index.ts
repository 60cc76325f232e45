export * from "./inverse.ts";
export * from "./row-server.ts";
export * from "./row-transformer.ts";
