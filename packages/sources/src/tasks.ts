import type { TaskType } from "@millrace/engine";
import { stageArrowTask } from "./columnar/arrow-task.ts";
import { samplesTask, turnTask } from "./plink/plink-tasks.ts";
import { parseTask } from "./text/parse-task.ts";

export const SOURCE_TASKS: readonly TaskType<never, unknown>[] = [parseTask, stageArrowTask, samplesTask, turnTask];
