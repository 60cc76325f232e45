import {
  Dictionary,
  type FixedVector,
  type FlatVector,
  isFlat,
  listVector,
  type Scope,
  type Vector,
} from "@millrace/core";
import type { GpuDevice, HostTable } from "@millrace/gpu";
import { type Device, type UserKernel, withEntries } from "@millrace/kernels";
import { type Interceptor, keysFor, type ResidentTable, type Slot, type StepNode } from "@millrace/ops";
import type { TaskContext } from "../context.ts";
import { deviceWorkOf, exactKernelOf } from "./placement.ts";

type DeviceStep = (scope: Scope, input: Vector) => Promise<readonly Vector[]>;
type DeviceFunction = (scope: Scope, values: FlatVector) => Promise<FlatVector>;

const isGpu = (device: Device): device is GpuDevice => device.report().kind === "gpu";

/** As `mapElements`: a dictionary's entries are mapped once, and its indices pass through. */
async function mapOnDevice(scope: Scope, vector: Vector, apply: DeviceFunction): Promise<Vector> {
  if (isFlat(vector)) return apply(scope, vector);
  if (vector.layout === "dictionary") {
    const { entries, scope: owner } = vector.dictionary;
    const mapped = vector.dictionary.derive(apply, async () => new Dictionary(await apply(owner, entries), owner));
    return withEntries(vector, await mapped);
  }
  if (vector.layout === "struct") throw new Error("A struct has no elements to map.");
  return listVector(vector.type, vector.offsets, await mapOnDevice(scope, vector.elements, apply), vector.valid);
}

const elementwise =
  (apply: DeviceFunction): DeviceStep =>
  async (scope, input) => [await mapOnDevice(scope, input, apply)];

/** Steps whose result only the next step of a chain reads. They pass their input on, and the last does all the work. */
function fusedSteps(steps: readonly StepNode[], outputs: readonly Slot[]): Set<StepNode> {
  const readers = new Map<Slot, number>();
  for (const slot of [...outputs, ...steps.flatMap(({ inputs }) => inputs)])
    readers.set(slot, (readers.get(slot) ?? 0) + 1);
  const chained = new Set(steps.filter((step) => deviceWorkOf(step) === "chain"));
  const feeders = [...chained].map(({ inputs }) => inputs[0]).filter((slot) => readers.get(slot) === 1);
  return new Set(feeders.map(({ node }) => node as StepNode).filter((node) => chained.has(node)));
}

function chainStep(gpu: GpuDevice, last: StepNode, fused: ReadonlySet<StepNode>): DeviceStep {
  if (fused.has(last)) return async (_scope, input) => [input];
  const chain = [last];
  while (fused.has(chain[0].inputs[0].node as StepNode)) chain.unshift(chain[0].inputs[0].node as StepNode);
  const kernels = chain.map(exactKernelOf);
  return elementwise((scope, values) => gpu.chain(scope, values as FixedVector, kernels));
}

function userStep(gpu: GpuDevice, step: StepNode): DeviceStep {
  const kernel = step.kernel!() as UserKernel;
  return elementwise((scope, values) => gpu.userKernel(scope, values as FixedVector<Float32Array>, kernel));
}

/** The tables that a task has put on the device. The next task may have freed their keys, so it drops them. */
class TaskTables {
  static #latest: TaskTables | undefined;
  readonly #context: TaskContext;
  readonly #dropped: Promise<void>;
  readonly #tables = new Map<ResidentTable, HostTable>();

  static of(context: TaskContext, gpu: GpuDevice): TaskTables {
    const latest = TaskTables.#latest;
    TaskTables.#latest = latest && latest.#context === context ? latest : new TaskTables(context, gpu);
    return TaskTables.#latest;
  }

  private constructor(context: TaskContext, gpu: GpuDevice) {
    this.#context = context;
    this.#dropped = gpu.dropTables();
    this.#dropped.catch(() => {});
  }

  async get(table: ResidentTable): Promise<HostTable> {
    await this.#dropped;
    if (!this.#tables.has(table))
      this.#tables.set(table, {
        keys: table.keys(),
        find: (scope, keys) => table.find(scope, keys).rows,
      });
    return this.#tables.get(table)!;
  }
}

/** Finds the keys on the device, and then runs the step with a finder that has the answers ready. */
function lookupStep(context: TaskContext, gpu: GpuDevice, step: StepNode): DeviceStep | undefined {
  const use = step.lookup!;
  const table = context.tables.get(use);
  if (!table) return undefined;
  const tables = TaskTables.of(context, gpu);
  const answers = new WeakMap<FlatVector, Int32Array>();
  const run = step.bind((scope, keys) => {
    const rows = answers.get(keys);
    return rows ? { rows, values: [] } : table.find(scope, keys);
  });
  return async (scope, input) => {
    let leaf = input;
    while (leaf.layout === "list") leaf = leaf.elements;
    const [keys, owner] =
      leaf.layout === "dictionary" ? [leaf.dictionary.entries, leaf.dictionary.scope] : [leaf as FlatVector, scope];
    if (owner === scope || !answers.has(keys))
      answers.set(keys, await gpu.find(owner, await tables.get(table), keysFor(owner, use, keys)));
    // A lookup depends on its keys alone, not on where the batch lies.
    return run(scope, [input], { rows: input.length, ordinal: 0 });
  };
}

/**
 * What runs some of a pipeline's steps on the task's device, or undefined if they all stay on the CPU. `outputs` are
 * the slots that are read from the pipeline.
 */
export function deviceInterceptor(
  context: TaskContext,
  steps: readonly StepNode[],
  outputs: readonly Slot[],
): Interceptor | undefined {
  const { device } = context;
  if (!isGpu(device) || !device.runsSteps) return undefined;
  const fused = fusedSteps(steps, outputs);
  const placed = new Map<StepNode, DeviceStep | undefined>();
  for (const step of steps) {
    const work = deviceWorkOf(step);
    if (work === "chain") placed.set(step, chainStep(device, step, fused));
    else if (work === "user") placed.set(step, userStep(device, step));
    else if (work === "lookup") placed.set(step, lookupStep(context, device, step));
  }
  return (scope, step, inputs, run) => placed.get(step)?.(scope, inputs[0]) ?? run(inputs);
}
