import { channel } from "node:diagnostics_channel";
import { parentPort, workerData } from "node:worker_threads";
import { errorToData } from "@millrace/core";
import { compileKernels, cpuDevice, createArena } from "@millrace/kernels";
import { addTransferMemory, loadClient, received, storage } from "@millrace/storage";
import { confineStorage } from "../runtime/allowed-prefixes.ts";
import { HeapKeeper } from "../runtime/heap.ts";
import { extraTransferBytes } from "../runtime/reservations.ts";
import type { Task } from "../runtime/task.ts";
import type { ThreadMessage, ThreadSetup } from "../runtime/threads/messages.ts";
import type { Capabilities } from "./context.ts";
import { TaskRunner } from "./task-runner.ts";

const PROGRESS_MILLISECONDS = 200;

/** Has each task as it starts, so that a benchmark can tell its CPU time from the thread's start-up. */
const taskStarts = channel("millrace:task");

const post = (message: ThreadMessage) => parentPort!.postMessage(message);

let heap: HeapKeeper | undefined;

async function start(
  { id, arenaBytes, gpu, plugins, allow }: ThreadSetup,
  capabilities: Capabilities,
): Promise<TaskRunner> {
  if (allow) confineStorage(allow);
  addTransferMemory(extraTransferBytes(arenaBytes));
  const arena = createArena(arenaBytes);
  // Made after the arena, which it would otherwise count as garbage.
  heap = new HeapKeeper(arenaBytes);
  received.listener = heap.noteDropped.bind(heap);
  const device = gpu ? new (await import("@millrace/gpu")).GpuDevice(gpu.link, gpu.options) : cpuDevice;
  return new TaskRunner(id, storage, arena, device, plugins, capabilities);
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
    taskStarts.publish(task);
    post({ outcome: await runner.run(task, advance) });
    heap?.check();
  } catch (error) {
    post({ error: errorToData(error) });
  }
}

/** Runs the tasks that this worker thread is sent. */
export function serveTasks(capabilities: Capabilities): void {
  compileKernels();
  // A failure is met again by the task that needs the store.
  for (const scheme of (workerData ?? []) as readonly string[]) loadClient(scheme).catch(() => {});
  parentPort!.once("message", (setup: ThreadSetup) => {
    // It gets ready while the job is being planned. A failure is reported as that of the first task.
    const starting = start(setup, capabilities);
    starting.catch(() => {});
    parentPort!.on("message", (task: Task) => perform(starting, task));
  });
}
