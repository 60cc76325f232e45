import { lazyTask } from "@millrace/engine";

export const deleteTask = lazyTask(
  "apply-deletes",
  ["counts"],
  async () => (await import("./delete-task.ts")).applyDeletes,
);
