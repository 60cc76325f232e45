import { combineTask, finishTask } from "../fit/reduce-tasks.ts";
import { scanTask } from "../fit/scan-task.ts";
import { generateTask } from "../generate/generate.ts";
import { INPUT_TASKS } from "../input/tasks.ts";
import { OUTPUT_TASKS } from "../output/tasks.ts";
import { STAGE_TASKS } from "../stages/tasks.ts";
import { assembleTask } from "../transform/assemble-task.ts";
import { encodeTask } from "../transform/encode-task.ts";
import { UPDATE_TASKS } from "../update/tasks.ts";
import type { TaskType } from "./task.ts";

/** All that a worker can be asked to do. */
export const TASK_TYPES: readonly TaskType<never, unknown>[] = [
  scanTask,
  combineTask,
  finishTask,
  encodeTask,
  assembleTask,
  generateTask,
  ...INPUT_TASKS,
  ...OUTPUT_TASKS,
  ...STAGE_TASKS,
  ...UPDATE_TASKS,
];
