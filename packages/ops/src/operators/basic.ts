// The operators that every command and thread loads. The others load for a spec that names one.
export { categorify } from "./categorify/index.ts";
export { clip } from "./clip.ts";
export { derive } from "./derive.ts";
export { dropna } from "./dropna.ts";
export { fillMean } from "./fill-mean.ts";
export { fillMedian } from "./fill-median.ts";
export { fillMissing } from "./fill-missing.ts";
export { filter } from "./filter.ts";
export { logOp } from "./log-op.ts";
export { normalize } from "./normalize.ts";
export { normalizeMinMax } from "./normalize-min-max.ts";
