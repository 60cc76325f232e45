export { columnSimilarity } from "./column-similarity.ts";
export { differenceLag } from "./difference-lag.ts";
export { groupby } from "./groupby.ts";
export { joinExternal } from "./join-external.ts";
export { joinGroupby } from "./join-groupby.ts";
export { sort } from "./sort.ts";
export { targetEncoding } from "./target-encoding.ts";
