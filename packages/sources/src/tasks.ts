import type { ColumnReaders, TaskType } from "@millrace/engine";
import { FILE_FORMATS } from "./file-formats.ts";
import { deleteTask } from "./lake/deletes/tasks.ts";

export const SOURCE_TASKS: readonly TaskType<never, unknown>[] = [
  ...FILE_FORMATS.flatMap(({ tasks = [] }) => tasks),
  deleteTask,
];

export const COLUMN_READERS: ColumnReaders = Object.fromEntries(
  FILE_FORMATS.flatMap(({ columnReaders = {} }) => Object.entries(columnReaders)),
);
