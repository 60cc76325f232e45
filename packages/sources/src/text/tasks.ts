import { lazyTask } from "@millrace/engine";

export const parseTask = lazyTask(
  "parse-text",
  ["rowGroup"],
  async () => (await import("./parse-task.ts")).parsePieces,
);
