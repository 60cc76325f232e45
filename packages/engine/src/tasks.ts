import { aggregateTask, mergeTask, repeatTask, sortTask } from "./exec/barriers/barrier-tasks.ts";
import { scatterTask, solveTask } from "./exec/components/tasks.ts";
import type { TaskType } from "./exec/context.ts";
import { partitionTask } from "./exec/output/buckets.ts";
import { encodeTask } from "./exec/output/encode-task.ts";
import { writeBucketsTask, writeRangeTask } from "./exec/output/file-tasks.ts";
import { selectTask } from "./exec/output/select-task.ts";
import { streamTask } from "./exec/output/stream-task.ts";
import { sampleTask } from "./exec/sample-task.ts";
import { finishTask, mergeCountsTask } from "./exec/statistics/merge-tasks.ts";
import { reopenTableTask } from "./exec/statistics/saved-counts.ts";
import { scanTask } from "./exec/statistics/scan-task.ts";
import { storeTask } from "./exec/statistics/store-task.ts";
import { importVocabularyTask } from "./exec/statistics/vocabulary-file.ts";
import { windowFramesTask, windowInputTask, windowOrderTask } from "./exec/windows/window-tasks.ts";

export const ENGINE_TASKS: readonly TaskType<never, unknown>[] = [
  selectTask,
  // Statistics
  scanTask,
  reopenTableTask,
  mergeCountsTask,
  finishTask,
  storeTask,
  importVocabularyTask,
  scatterTask,
  solveTask,
  // Sorting, grouping and joining
  aggregateTask,
  sortTask,
  sampleTask,
  mergeTask,
  repeatTask,
  windowInputTask,
  windowFramesTask,
  windowOrderTask,
  // Output
  encodeTask,
  partitionTask,
  writeBucketsTask,
  writeRangeTask,
  streamTask,
];
