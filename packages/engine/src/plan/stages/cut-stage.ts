import { partitionStage, writeBucketsStage, writeRangesStage } from "./arranging.ts";
import { aggregateStage, mergeStage, repeatStage, sortStage } from "./barriers.ts";
import { scatterStage, solveStage } from "./components.ts";
import { encodeColumnsStage, encodeStage } from "./encoding.ts";
import { sampleStage } from "./ranges.ts";
import type { Stage, StageOf } from "./stage.ts";
import type { StageContext, StageCutter, StageWork } from "./stage-work.ts";
import { finishStage, mergeCountsStage, scanStage } from "./statistics.ts";
import { importStage, storeStage } from "./stored-tables.ts";
import { streamStage } from "./streaming.ts";
import { windowFramesStage, windowInputStage, windowOrderStage } from "./windows.ts";

/** A source runs tasks of its own. */
export type TaskStage = Exclude<Stage, { kind: "source" }>;

const CUTTERS: { readonly [Kind in TaskStage["kind"]]: StageCutter<Kind> } = {
  import: importStage,
  store: storeStage,
  scan: scanStage,
  sample: sampleStage,
  "merge-counts": mergeCountsStage,
  finish: finishStage,
  scatter: scatterStage,
  solve: solveStage,
  aggregate: aggregateStage,
  sort: sortStage,
  merge: mergeStage,
  repeat: repeatStage,
  "window-input": windowInputStage,
  "window-frames": windowFramesStage,
  "window-order": windowOrderStage,
  "encode-columns": encodeColumnsStage,
  encode: encodeStage,
  partition: partitionStage,
  "write-buckets": writeBucketsStage,
  "write-ranges": writeRangesStage,
  stream: streamStage,
};

/** Cuts a stage into tasks. It runs none. */
export const cutStage = <Kind extends TaskStage["kind"]>(
  stage: StageOf<Kind>,
  context: StageContext,
): Promise<StageWork> => CUTTERS[stage.kind](stage, context);
