import type { ColumnReaders, TaskType } from "@millrace/engine";
import { stageArrowTask } from "./columnar/tasks.ts";
import { deleteTask } from "./lake/deletes/tasks.ts";
import { samplesTask, transposeTask } from "./plink/tasks.ts";
import { readGenotypeColumn } from "./plink/transposed.ts";
import { parseTask } from "./text/tasks.ts";

export const SOURCE_TASKS: readonly TaskType<never, unknown>[] = [
  parseTask,
  stageArrowTask,
  samplesTask,
  transposeTask,
  deleteTask,
];

export const COLUMN_READERS: ColumnReaders = { plink: readGenotypeColumn };
