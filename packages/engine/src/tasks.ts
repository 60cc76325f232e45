import type { TaskType } from "./exec/context.ts";
import { fillTask } from "./exec/fill-task.ts";
import { encodeTask } from "./exec/output/encode-task.ts";
import { sampleTask } from "./exec/sample-task.ts";
import { finishTask, mergeCountsTask } from "./exec/statistics/merge-tasks.ts";
import { reopenTableTask } from "./exec/statistics/saved-counts.ts";
import { scanTask } from "./exec/statistics/scan-task.ts";

export const ENGINE_TASKS: readonly TaskType<never, unknown>[] = [
  scanTask,
  reopenTableTask,
  sampleTask,
  mergeCountsTask,
  finishTask,
  fillTask,
  encodeTask,
];

export const loadOtherTasks = async (): Promise<typeof ENGINE_TASKS> => Object.values(await import("./other-tasks.ts"));
