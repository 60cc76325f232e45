import { lazyTask } from "../context.ts";

export const scatterTask = lazyTask(
  "scatter",
  ["tables", "matrix"],
  async () => (await import("./scatter-task.ts")).scatterRows,
);
export const solveTask = lazyTask("solve", ["matrix"], async () => (await import("./solve-task.ts")).solve);
