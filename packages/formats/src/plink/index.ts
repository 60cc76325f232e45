export * from "./genotypes.ts";
export * from "./sidecars.ts";
