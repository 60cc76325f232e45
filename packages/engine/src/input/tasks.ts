import type { TaskType } from "../tasks/task.ts";
import { samplesTask, turnTask } from "./plink-tasks.ts";
import { parseTask } from "./text/parse-task.ts";

export const INPUT_TASKS: readonly TaskType<never, unknown>[] = [parseTask, samplesTask, turnTask];
