// The tasks that a plain fit and transform do not have. A thread loads them when it first meets one.

export { aggregateTask, mergeTask, repeatTask, sortTask } from "./exec/barriers/barrier-tasks.ts";
export { scatterTask, solveTask } from "./exec/components/tasks.ts";
export { partitionTask } from "./exec/output/buckets.ts";
export { writeBucketsTask } from "./exec/output/file-tasks.ts";
export { writeRangeTask } from "./exec/output/range-task.ts";
export { selectTask } from "./exec/output/select-task.ts";
export { streamTask } from "./exec/output/stream-task.ts";
export { storeTask } from "./exec/statistics/store-task.ts";
export { importVocabularyTask } from "./exec/statistics/vocabulary-file.ts";
export { windowFramesTask, windowInputTask, windowOrderTask } from "./exec/windows/window-tasks.ts";
