import { mergeTask, repeatTask } from "./exec/barriers/output-tasks.ts";
import { sortTask, splitTask } from "./exec/barriers/sort-tasks.ts";
import { dealTask } from "./exec/output/buckets.ts";
import { encodeTask } from "./exec/output/encode-task.ts";
import { bucketsTask, stretchTask } from "./exec/output/file-tasks.ts";
import { blocksTask } from "./exec/output/stream-blocks.ts";
import { appendVocabularyTask } from "./exec/statistics/append-vocabulary.ts";
import { combineTask, finishTask } from "./exec/statistics/reduce-tasks.ts";
import { reopenTableTask } from "./exec/statistics/saved-counts.ts";
import { scanTask } from "./exec/statistics/scan-task.ts";
import { storeTask } from "./exec/statistics/store-task.ts";
import { importVocabularyTask } from "./exec/statistics/vocabulary-file.ts";
import type { TaskType } from "./runtime/task.ts";

export const ENGINE_TASKS: readonly TaskType<never, unknown>[] = [
  // Fitting and updating
  scanTask,
  combineTask,
  finishTask,
  storeTask,
  importVocabularyTask,
  appendVocabularyTask,
  reopenTableTask,
  // Sorting, grouping and joining
  sortTask,
  splitTask,
  mergeTask,
  repeatTask,
  // Writing
  encodeTask,
  dealTask,
  bucketsTask,
  stretchTask,
  blocksTask,
];
