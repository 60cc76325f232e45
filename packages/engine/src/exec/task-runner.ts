import { randomUUID } from "node:crypto";
import { type Arena, MillraceError, quote } from "@millrace/core";
import type { Device, DeviceReport } from "@millrace/kernels";
import { jsonBytes, type ObjectInfo, type ObjectStore, readJson } from "@millrace/storage";
import { steadyMilliseconds } from "../runtime/clock.ts";
import { fenced } from "../runtime/guarded-store.ts";
import { MemoryBudget, type Reservation } from "../runtime/memory-budget.ts";
import { loadRegistry } from "../runtime/plugins.ts";
import { watchingSaves } from "../runtime/saved-tables.ts";
import { isScratchFile, watchingScratch } from "../runtime/scratch-files.ts";
import { inputUri, manifestUri, type Task, type TaskOutcome } from "../runtime/task.ts";
import { TaskMemory } from "../runtime/task-memory.ts";
import { TASK_FORMAT } from "../runtime/version.ts";
import { FooterCache } from "../table/open-files.ts";
import { Scanner } from "../table/scanner.ts";
import type { Capabilities } from "./context.ts";
import { TableCache } from "./table-cache.ts";
import { WorkflowCache } from "./workflow-cache.ts";

function metered(store: ObjectStore, count: (bytes: number) => void): ObjectStore {
  return {
    ...store,
    async open(info) {
      const reader = await store.open(info);
      return {
        info,
        expect: reader.expect?.bind(reader),
        close: () => reader.close(),
        read(target, offset) {
          count(target.length);
          return reader.read(target, offset);
        },
      };
    },
  };
}

/** A device counts from its opening, and may serve many jobs. */
function usedSince(earlier: DeviceReport, now: DeviceReport): DeviceReport {
  if (now.kind !== "gpu") return now;
  return { ...now, dispatches: now.dispatches - earlier.dispatches, spills: (now.spills ?? 0) - (earlier.spills ?? 0) };
}

/** Unwinds a task that needs a reservation. */
class Shortfall extends Error {
  readonly wanted: Reservation;

  constructor(wanted: Reservation) {
    super(`The task needs more memory for ${wanted.owner}.`);
    this.wanted = wanted;
  }
}

function reserve({ allotment }: Task, wanted: Reservation): void {
  const budget = allotment && new MemoryBudget(allotment.limitBytes, allotment.reservations);
  if (budget && !budget.covers(wanted, allotment.threads)) throw new Shortfall(wanted);
}

/** The first attempt to finish decides the outcome, so that everything downstream sees the same one. */
async function commit(store: ObjectStore, task: Task, outcome: TaskOutcome): Promise<TaskOutcome> {
  if (await store.createIfAbsent(manifestUri(task), jsonBytes(outcome))) return outcome;
  return (await readJson<TaskOutcome>(store, manifestUri(task))) ?? outcome;
}

/** Runs one thread's tasks, one at a time, and keeps what the next is likely to need. Discard it after a failure. */
export class TaskRunner {
  readonly #id: string;
  readonly #capabilities: Capabilities;
  readonly #store: ObjectStore;
  readonly #arena: Arena;
  readonly #device: Device;
  readonly #footers: FooterCache;
  readonly #workflows: WorkflowCache;
  readonly #tables: TableCache;

  constructor(
    id: string,
    store: ObjectStore,
    arena: Arena,
    device: Device,
    plugins: readonly string[],
    capabilities: Capabilities,
  ) {
    this.#capabilities = capabilities;
    this.#workflows = new WorkflowCache(async (spec) => capabilities.extendRegistry(await loadRegistry(plugins, spec)));
    this.#id = id;
    this.#store = store;
    this.#arena = arena;
    this.#device = device;
    this.#footers = new FooterCache(arena.capacity);
    this.#tables = new TableCache(arena, device);
  }

  async run(task: Task, advance: (amount: number) => void): Promise<TaskOutcome> {
    if (task.format !== TASK_FORMAT)
      throw new MillraceError(
        "cluster",
        "This worker cannot read the job's tasks. Run one version of Millrace everywhere.",
      );
    if (!task.claimedUntil) return this.#run(task, this.#store, advance);
    const [earlier, stored] = await Promise.all([
      readJson<TaskOutcome>(this.#store, manifestUri(task)),
      readJson<Pick<Task, "input">>(this.#store, inputUri(task)),
    ]);
    if (earlier) return earlier;
    if (!stored) throw new MillraceError("cluster", `The job's scratch folder ${task.folder} is not there.`);
    return this.#run({ ...task, input: stored.input }, fenced(this.#store, task.claimedUntil), advance);
  }

  async #run(task: Task, unmetered: ObjectStore, advance: (amount: number) => void): Promise<TaskOutcome> {
    const isItsKind = ({ kind }: Pick<Task, "kind">) => kind === task.kind;
    const type =
      this.#capabilities.tasks.find(isItsKind) ?? (await this.#capabilities.loadOtherTasks()).find(isItsKind);
    if (!type)
      throw new MillraceError(
        "cluster",
        `This worker knows no task ${quote(task.kind)}. Run one version of Millrace everywhere.`,
      );
    const usage = { objects: [] as ObjectInfo[], bytesRead: 0, spilledBytes: 0 };
    const store = metered(
      watchingScratch(watchingSaves(unmetered), task.folder),
      (bytes) => (usage.bytesRead += bytes),
    );
    const scanner = new Scanner(store, this.#arena, this.#footers, this.#capabilities.columnReaders);
    this.#tables.join(task.sharing);
    if (!type.holders.includes("tables")) this.#tables.clear();
    const startedAt = steadyMilliseconds();
    const before = this.#device.report();
    let output: unknown;
    let wants: Reservation | undefined;
    try {
      output = await type.run(task.input as never, {
        store,
        scanner,
        advance,
        arena: this.#arena,
        memory: new TaskMemory(this.#arena, type.holders, task.tuning, task.allotment?.isFrugal),
        device: this.#device,
        tables: this.#tables,
        threadRows: task.threadRows ?? Number.POSITIVE_INFINITY,
        tuning: task.tuning,
        workflow: (uri) => this.#workflows.get(this.#store, uri),
        newUri: (area = "spill") => `${task.folder}/${area}/${task.id}-${randomUUID().slice(-12)}`,
        isScratch: (uri) => isScratchFile(task.folder, uri),
        keep: (object) => usage.objects.push(object),
        addSpilled: (bytes) => (usage.spilledBytes += bytes),
        reserve: (wanted) => reserve(task, wanted),
      });
    } catch (error) {
      if (!(error instanceof Shortfall)) throw error;
      wants = error.wanted;
    } finally {
      await scanner.close();
    }
    const worker = { id: this.#id, device: usedSince(before, this.#device.report()) };
    const seconds = Math.round(steadyMilliseconds() - startedAt) / 1000;
    const outcome = { ...usage, seconds, output, worker };
    return wants ? { ...outcome, wants } : commit(store, task, outcome);
  }
}
