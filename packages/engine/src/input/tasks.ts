import type { TaskType } from "../tasks/task.ts";

export const INPUT_TASKS: readonly TaskType<never, unknown>[] = [];
