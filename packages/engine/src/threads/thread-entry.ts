import { parentPort, workerData } from "node:worker_threads";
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

let runner: TaskRunner | undefined;
let heap: HeapKeeper | undefined;

async function start({ id, arenaBytes, device, plugins, allow }: ThreadSetup): Promise<TaskRunner> {
  if (allow) confineStorage(allow);
  const arena = createArena(arenaBytes);
  // Made after the arena, which it would otherwise count as garbage.
  heap = new HeapKeeper(arenaBytes);
  return new TaskRunner(id, storage, arena, await openDevice(device), await loadRegistry(plugins));
}

parentPort!.on("message", async (task: Task) => {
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
    runner ??= await start(workerData);
    post({ outcome: await runner.run(task, advance) });
    heap?.check();
  } catch (error) {
    post({ error: errorToData(error) });
  }
});
