// Loaded into a child with --import, it prints the child's peak resident size as it exits.
import { writeSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

if (isMainThread) process.on("exit", () => writeSync(2, `peak ${process.resourceUsage().maxRSS / 1024} MiB\n`));
