import { importVocabularyTask } from "../saved/nvtabular/vocabulary-task.ts";
import type { TaskType } from "../tasks/task.ts";
import { appendVocabularyTask } from "./append-vocabulary.ts";
import { reopenTableTask } from "./saved-counts.ts";

export const UPDATE_TASKS: readonly TaskType<never, unknown>[] = [
  appendVocabularyTask,
  reopenTableTask,
  importVocabularyTask,
];
