import type { TaskType } from "../tasks/task.ts";

export const UPDATE_TASKS: readonly TaskType<never, unknown>[] = [];
