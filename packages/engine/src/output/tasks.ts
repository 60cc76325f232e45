import type { TaskType } from "../tasks/task.ts";

export const OUTPUT_TASKS: readonly TaskType<never, unknown>[] = [];
