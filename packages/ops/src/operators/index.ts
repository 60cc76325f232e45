// Every export here is an operator: this list is the registry, and the package's operator functions.
export { categorify } from "./categorify.ts";
export { clip } from "./clip.ts";
export { fillMissing } from "./fill-missing.ts";
export * from "./kernel/index.ts";
export { normalize } from "./normalize.ts";
export * from "./relational/index.ts";
