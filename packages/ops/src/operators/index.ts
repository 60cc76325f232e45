// Every export here is an operator: this list is the registry, and the package's operator functions.
export { bucketize } from "./bucketize.ts";
export { categorify } from "./categorify/index.ts";
export { clip } from "./clip.ts";
export { dataStats, valueCount } from "./describe.ts";
export { dropna } from "./dropna.ts";
export { fillMean } from "./fill-mean.ts";
export { fillMedian } from "./fill-median.ts";
export { fillMissing } from "./fill-missing.ts";
export { hashBucket, hashedCross } from "./hashing.ts";
export * from "./kernel/index.ts";
export { listSlice } from "./list-slice.ts";
export { logOp } from "./log-op.ts";
export * from "./metadata.ts";
export { normalize } from "./normalize.ts";
export { normalizeMinMax } from "./normalize-min-max.ts";
export { reduceDtypeSize } from "./reduce-dtype-size.ts";
export * from "./relational/index.ts";
