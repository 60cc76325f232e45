import type { TaskType } from "../tasks/task.ts";

export const STAGE_TASKS: readonly TaskType<never, unknown>[] = [];
