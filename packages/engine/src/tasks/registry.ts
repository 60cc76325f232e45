import { combineTask, finishTask } from "../fit/reduce-tasks.ts";
import { scanTask } from "../fit/scan-task.ts";
import { generateTask } from "../generate/generate.ts";
import { stageArrowTask } from "../input/arrow-task.ts";
import { samplesTask, turnTask } from "../input/plink-tasks.ts";
import { parseTask } from "../input/text/parse-task.ts";
import { dealTask } from "../output/buckets.ts";
import { bucketsTask, stretchTask } from "../output/file-tasks.ts";
import { blocksTask } from "../output/stream-blocks.ts";
import { importVocabularyTask } from "../saved/nvtabular/vocabulary-task.ts";
import { mergeTask, repeatTask } from "../stages/output-tasks.ts";
import { sortTask, splitTask } from "../stages/sort-tasks.ts";
import { storeTask } from "../stages/store-task.ts";
import { encodeTask } from "../transform/encode-task.ts";
import { appendVocabularyTask } from "../update/append-vocabulary.ts";
import { reopenTableTask } from "../update/saved-counts.ts";
import type { TaskType } from "./task.ts";

/** All that a worker can be asked to do. */
export const TASK_TYPES: readonly TaskType<never, unknown>[] = [
  // Reading
  parseTask,
  stageArrowTask,
  samplesTask,
  turnTask,
  generateTask,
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
