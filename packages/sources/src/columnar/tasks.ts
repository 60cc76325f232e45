import { lazyTask } from "@millrace/engine";

export const stageArrowTask = lazyTask(
  "stage-arrow",
  ["rowGroup"],
  async () => (await import("./arrow-task.ts")).stageArrow,
);
