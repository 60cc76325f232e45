import { parentPort } from "node:worker_threads";
import { errorToData } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { storage } from "@millrace/storage";
import { openDevice } from "../devices/index.ts";
import { HeapKeeper } from "../heap.ts";
import { loadRegistry } from "../plugins.ts";
import { confineStorage } from "../tasks/guarded-store.ts";
import type { Task } from "../tasks/task.ts";
import { TaskRunner } from "../tasks/task-runner.ts";
import type { ThreadMessage, ThreadSetup } from "./messages.ts";

const PROGRESS_MILLISECONDS = 200;

const post = (message: ThreadMessage) => parentPort!.postMessage(message);

let heap: HeapKeeper | undefined;

async function start({ id, arenaBytes, device, plugins, allow }: ThreadSetup): Promise<TaskRunner> {
  if (allow) confineStorage(allow);
  const arena = createArena(arenaBytes);
  // Made after the arena, which it would otherwise count as garbage.
  heap = new HeapKeeper(arenaBytes);
  return new TaskRunner(id, storage, arena, await openDevice(device), await loadRegistry(plugins));
}

async function perform(starting: Promise<TaskRunner>, task: Task): Promise<void> {
  let progress = 0;
  let reportedAt = Date.now();
  const advance = (amount: number) => {
    heap?.check();
    progress += amount;
    if (Date.now() - reportedAt < PROGRESS_MILLISECONDS) return;
    reportedAt = Date.now();
    post({ progress });
  };
  try {
    const runner = await starting;
    post({ outcome: await runner.run(task, advance) });
    heap?.check();
  } catch (error) {
    post({ error: errorToData(error) });
  }
}

parentPort!.once("message", (setup: ThreadSetup) => {
  // It gets ready while the job is being planned. A failure is reported as that of the first task.
  const starting = start(setup);
  starting.catch(() => {});
  parentPort!.on("message", (task: Task) => perform(starting, task));
});
