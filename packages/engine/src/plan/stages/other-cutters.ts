// For the stages that a plain fit and transform do not have. They load when a job first has one.

import { partitionStage, writeBucketsStage, writeRangesStage } from "./arranging.ts";
import { aggregateStage, mergeStage, repeatStage, sortStage } from "./barriers.ts";
import { scatterStage, solveStage } from "./components.ts";
import { importStage, storeStage } from "./stored-tables.ts";
import { streamStage } from "./streaming.ts";
import { windowFramesStage, windowInputStage, windowOrderStage } from "./windows.ts";

export const OTHER_CUTTERS = {
  import: importStage,
  store: storeStage,
  scatter: scatterStage,
  solve: solveStage,
  aggregate: aggregateStage,
  sort: sortStage,
  merge: mergeStage,
  repeat: repeatStage,
  "window-input": windowInputStage,
  "window-frames": windowFramesStage,
  "window-order": windowOrderStage,
  partition: partitionStage,
  "write-buckets": writeBucketsStage,
  "write-ranges": writeRangesStage,
  stream: streamStage,
};
