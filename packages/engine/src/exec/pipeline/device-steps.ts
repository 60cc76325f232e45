import {
  Dictionary,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  isFlat,
  isFloat,
  listVector,
  type Scope,
  scalarsOf,
  type Vector,
} from "@millrace/core";
import type { GpuDevice, HostTable, Pending } from "@millrace/gpu";
import { maskNaN, type UserKernel, withEntries } from "@millrace/kernels";
import {
  type Interceptor,
  keysFor,
  type ResidentTable,
  type Slot,
  type SourceNode,
  type StepNode,
} from "@millrace/ops";
import type { TaskContext } from "../context.ts";
import { deviceWorkOf, exactKernelOf } from "./placement.ts";
import { type EarlyCall, ReadAhead } from "./read-ahead.ts";

/** Undefined leaves this batch to the host. */
type DeviceStep = (scope: Scope, input: Vector) => Promise<readonly Vector[]> | undefined;
type DeviceFunction = (scope: Scope, values: FlatVector) => Promise<FlatVector>;
/** The results for `values`, which are the elements or the dictionary's entries of a step's `input`. */
type Answerer = (scope: Scope, values: FlatVector, input: Vector) => Promise<FlatVector>;
/** Arranges for a call on a slot's values to start as early as it can. */
type Scheduler = (slot: Slot, call: Omit<EarlyCall, "column">) => Answerer;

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

/** Steps whose result only the next step of a chain reads. They pass their input on, and the last does all the work. */
function fusedSteps(steps: readonly StepNode[], outputs: readonly Slot[]): Set<StepNode> {
  const readers = new Map<Slot, number>();
  for (const slot of [...outputs, ...steps.flatMap(({ inputs }) => inputs)])
    readers.set(slot, (readers.get(slot) ?? 0) + 1);
  const chained = new Set(steps.filter((step) => deviceWorkOf(step) === "chain"));
  const feeders = [...chained].map(({ inputs }) => inputs[0]).filter((slot) => readers.get(slot) === 1);
  return new Set(feeders.map(({ node }) => node as StepNode).filter((node) => chained.has(node)));
}

/** A dictionary's entries stay on the host, which maps them in less time than it takes to ask the device. */
function chainStep(gpu: GpuDevice, last: StepNode, fused: ReadonlySet<StepNode>, schedule: Scheduler): DeviceStep {
  if (fused.has(last)) return (_scope, input) => (isFlat(scalarsOf(input)) ? Promise.resolve([input]) : undefined);
  const chain = [last];
  while (fused.has(chain[0].inputs[0].node as StepNode)) chain.unshift(chain[0].inputs[0].node as StepNode);
  const kernels = chain.map(exactKernelOf);
  const answer = schedule(chain[0].inputs[0], {
    takesEntries: false,
    start: (scope, values) => gpu.chain(scope, values as FixedVector, kernels),
  });
  const run = async (scope: Scope, input: Vector) => [
    await mapOnDevice(scope, input, (owner, values) => answer(owner, values, input)),
  ];
  return (scope, input) => (isFlat(scalarsOf(input)) ? run(scope, input) : undefined);
}

function userStep(gpu: GpuDevice, step: StepNode): DeviceStep {
  const kernel = step.kernel!() as UserKernel;
  const apply: DeviceFunction = (scope, values) => gpu.userKernel(scope, values as FixedVector<Float32Array>, kernel);
  return async (scope, input) => [await mapOnDevice(scope, input, apply)];
}

/** A device knows a table by this object, and keeps its copy for as long as the thread keeps the table. */
const hostTables = new WeakMap<ResidentTable, HostTable>();

function hostTableOf(table: ResidentTable): HostTable {
  if (!hostTables.has(table))
    hostTables.set(table, { keys: table.keys(), find: (scope, keys) => table.find(scope, keys).rows });
  return hostTables.get(table)!;
}

/** Finds the keys on the device, and then runs the step with a finder that has the answers ready. */
function lookupStep(context: TaskContext, gpu: GpuDevice, step: StepNode, schedule: Scheduler): DeviceStep | undefined {
  const use = step.lookup!;
  const table = context.tables.get(use);
  if (!table) return undefined;
  const answers = new WeakMap<FlatVector, Int32Array>();
  const run = step.bind((scope, keys) => {
    const rows = answers.get(keys);
    return rows ? { rows, values: [] } : table.find(scope, keys);
  });
  const answer = schedule(step.inputs[0], {
    takesEntries: true,
    async start(scope, keys): Promise<Pending<FlatVector>> {
      const rows = await gpu.find(scope, hostTableOf(table), keysFor(scope, use, keys));
      return { ...rows, get: async () => fixedVector(INT32, await rows.get()) };
    },
  });
  return async (scope, input) => {
    const leaf = scalarsOf(input);
    const dictionary = leaf.layout === "dictionary" ? leaf.dictionary : undefined;
    const keys = dictionary?.entries ?? (leaf as FlatVector);
    // They are kept with the dictionary, whose memory they are in. Its entries may outlast it.
    const rows = dictionary?.derive(answer, () => answer(dictionary.scope, keys, input)) ?? answer(scope, keys, input);
    answers.set(keys, ((await rows) as FixedVector<Int32Array>).values);
    // A lookup depends on its keys alone, not on where the batch lies.
    return run(scope, [input], { rows: input.length, ordinal: 0 });
  };
}

/** The parts of a pipeline. `outputs` are the slots that are read from it. */
export interface Steps {
  readonly sources: readonly SourceNode[];
  readonly steps: readonly StepNode[];
  readonly outputs: readonly Slot[];
  readonly keepNaN?: boolean;
}

export interface DeviceSteps {
  readonly intercept: Interceptor;
  /** The pipeline's batches should come through it, so that work on the sources starts ahead. */
  readonly ahead: ReadAhead;
}

/** What runs some of a pipeline's steps on the task's device, or undefined if they all stay on the CPU. */
export function deviceSteps(
  context: TaskContext,
  device: GpuDevice,
  { sources, steps, outputs, keepNaN }: Steps,
): DeviceSteps | undefined {
  if (!device.runsSteps || !steps.some(deviceWorkOf)) return undefined;
  const calls: EarlyCall[] = [];
  const ahead = new ReadAhead(context.arena, calls);
  const schedule: Scheduler = (slot, { takesEntries, start }) => {
    const call: EarlyCall = {
      column: sources.indexOf(slot.node as SourceNode),
      takesEntries,
      // As the pipeline will give the source to its steps.
      start: (scope, values) => start(scope, keepNaN || !isFloat(values.type) ? values : maskNaN(scope, values)),
    };
    if (call.column >= 0) calls.push(call);
    return async (scope, values, input) => {
      const early = ahead.answer(scope, call, input);
      if (early) return early;
      using pending = await start(scope, values);
      return await pending.get();
    };
  };
  const fused = fusedSteps(steps, outputs);
  const placed = new Map<StepNode, DeviceStep | undefined>();
  for (const step of steps) {
    const work = deviceWorkOf(step);
    if (work === "chain") placed.set(step, chainStep(device, step, fused, schedule));
    else if (work === "user") placed.set(step, userStep(device, step));
    else if (work === "lookup") placed.set(step, lookupStep(context, device, step, schedule));
  }
  return { ahead, intercept: (scope, step, inputs, run) => placed.get(step)?.(scope, inputs[0]) ?? run(inputs) };
}
