import { lazyTask } from "@millrace/engine";

export const samplesTask = lazyTask(
  "plink-samples",
  ["rowGroup"],
  async () => (await import("./samples.ts")).stageSamples,
);
export const transposeTask = lazyTask(
  "plink-transpose",
  [],
  async () => (await import("./transpose-task.ts")).transposeBands,
);
