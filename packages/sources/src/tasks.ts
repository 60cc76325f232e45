import type { ColumnReaders, TaskType } from "@millrace/engine";
import { stageArrowTask } from "./columnar/arrow-task.ts";
import { readGenotypeColumn, samplesTask } from "./plink/plink-tasks.ts";
import { transposeTask } from "./plink/transposed.ts";
import { parseTask } from "./text/parse-task.ts";

export const SOURCE_TASKS: readonly TaskType<never, unknown>[] = [
  parseTask,
  stageArrowTask,
  samplesTask,
  transposeTask,
];

export const COLUMN_READERS: ColumnReaders = { plink: readGenotypeColumn };
