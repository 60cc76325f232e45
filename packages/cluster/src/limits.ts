import { resolveSettings, type Settings } from "@millrace/engine";
import type { Limits } from "./protocol.ts";

type Share = Pick<Settings, "memoryBytes" | "threads">;

/** What a worker gives a job: the lower of their limits, and no more threads than that memory feeds. */
export function shareOf(worker: Share, job: Limits): Share {
  const { memoryBytes, threads } = resolveSettings({
    memory: Math.min(worker.memoryBytes, job.memoryBytes ?? worker.memoryBytes),
    threads: Math.min(worker.threads, job.threads ?? worker.threads),
  });
  return { memoryBytes, threads };
}
