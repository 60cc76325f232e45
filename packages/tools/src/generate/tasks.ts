import { lazyTask } from "@millrace/engine";

export const generateTask = lazyTask("generate", [], async () => (await import("./generate-file.ts")).generateFile);
