import { stageArrowTask } from "../arrow/arrow-files.ts";
import type { TaskType } from "../tasks/task.ts";
import { dealTask } from "./buckets.ts";
import { bucketsTask, stretchTask } from "./file-tasks.ts";
import { blocksTask } from "./stream-job.ts";

export const OUTPUT_TASKS: readonly TaskType<never, unknown>[] = [
  dealTask,
  bucketsTask,
  stretchTask,
  blocksTask,
  stageArrowTask,
];
