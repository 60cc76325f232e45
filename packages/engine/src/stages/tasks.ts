import type { TaskType } from "../tasks/task.ts";
import { mergeTask, repeatTask } from "./output-tasks.ts";
import { sortTask, splitTask } from "./sort-tasks.ts";
import { storeTask } from "./store-task.ts";

export const STAGE_TASKS: readonly TaskType<never, unknown>[] = [sortTask, splitTask, mergeTask, repeatTask, storeTask];
