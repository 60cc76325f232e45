import { cpuDevice, createArena } from "@millrace/kernels";
import { storage } from "@millrace/storage";
import { useOwnThread } from "../runtime/threads/local-runtime.ts";
import { OwnThread } from "../runtime/threads/own-thread.ts";
import type { Capabilities } from "./context.ts";
import { TaskRunner } from "./task-runner.ts";

/** Lets small jobs run their tasks on the calling thread. It is for a process that has nothing else to do meanwhile. */
export function lendThread(capabilities: Capabilities): void {
  const open = (arenaBytes: number) =>
    new TaskRunner("thread-0", storage, createArena(arenaBytes), cpuDevice, [], capabilities);
  useOwnThread(new OwnThread(open));
}
