import { randomBytes } from "node:crypto";
import { type Arena, MillraceError, quote } from "@millrace/core";
import type { Device } from "@millrace/kernels";
import type { Registry } from "@millrace/ops";
import { jsonBytes, type ObjectInfo, type ObjectStore, readJson } from "@millrace/storage";
import { FooterCache, Scanner } from "../input/scanner.ts";
import { TableCache } from "../lookup/table-cache.ts";
import { TASK_TYPES } from "./registry.ts";
import { manifestUri, type Task, type TaskOutcome } from "./task.ts";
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

/** Runs one thread's tasks, one at a time, and keeps what the next is likely to need. Discard it after a failure. */
export class TaskRunner {
  readonly #id: string;
  readonly #store: ObjectStore;
  readonly #arena: Arena;
  readonly #device: Device;
  readonly #footers = new FooterCache();
  readonly #workflows: WorkflowCache;
  readonly #tables: TableCache;

  constructor(id: string, store: ObjectStore, arena: Arena, device: Device, registry: Registry) {
    this.#workflows = new WorkflowCache(registry);
    this.#id = id;
    this.#store = store;
    this.#arena = arena;
    this.#device = device;
    this.#tables = new TableCache(arena);
  }

  async run(task: Task, advance: (amount: number) => void): Promise<TaskOutcome> {
    const type = TASK_TYPES.find(({ kind }) => kind === task.kind);
    if (!type)
      throw new MillraceError(
        "cluster",
        `This worker knows no task ${quote(task.kind)}. Run one version of Millrace everywhere.`,
      );
    const usage = { objects: [] as ObjectInfo[], bytesRead: 0, spilledBytes: 0 };
    const store = metered(this.#store, (bytes) => (usage.bytesRead += bytes));
    const scanner = new Scanner(store, this.#arena, this.#footers);
    let output: unknown;
    try {
      output = await type.run(task.input as never, {
        store,
        scanner,
        advance,
        arena: this.#arena,
        device: this.#device,
        tables: this.#tables,
        tuning: task.tuning,
        workflow: (uri) => this.#workflows.get(this.#store, uri),
        newUri: (area = "spill") => `${task.folder}/${area}/${task.id}-${randomBytes(6).toString("hex")}`,
        keep: (object) => usage.objects.push(object),
        addSpilled: (bytes) => (usage.spilledBytes += bytes),
      });
    } finally {
      await scanner.close();
    }
    return this.#commit(task, { ...usage, output, worker: { id: this.#id, device: this.#device.report() } });
  }

  /** The first attempt to finish decides the outcome, so that everything downstream sees the same one. */
  async #commit(task: Task, outcome: TaskOutcome): Promise<TaskOutcome> {
    if (await this.#store.createIfAbsent(manifestUri(task), jsonBytes(outcome))) return outcome;
    return (await readJson<TaskOutcome>(this.#store, manifestUri(task))) ?? outcome;
  }
}
