import type { ColumnReaders, TaskType } from "@millrace/engine";
import { stageArrowTask } from "./columnar/arrow-task.ts";
import { readGenotypeColumn, samplesTask, turnTask } from "./plink/plink-tasks.ts";
import { parseTask } from "./text/parse-task.ts";

export const SOURCE_TASKS: readonly TaskType<never, unknown>[] = [parseTask, stageArrowTask, samplesTask, turnTask];

export const COLUMN_READERS: ColumnReaders = { plink: readGenotypeColumn };
