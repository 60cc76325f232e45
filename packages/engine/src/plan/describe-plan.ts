import { nodesReplayed, outputSlots, type Request, type Slot, type StepNode } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import { barrierPlanOf } from "../exec/barriers/barrier-input.ts";
import { placeOf } from "../exec/pipeline/placement.ts";
import { windowPlanOf } from "../exec/windows/window-input.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import type { DeviceSettings } from "../runtime/settings.ts";
import type { Capacity } from "../runtime/task.ts";
import { type Holder, plannedMemory } from "../runtime/task-memory.ts";
import type { TableSource } from "../table/table-source.ts";
import { unfittedOf } from "./plan-fit.ts";
import { type SideSources, sourceStageName } from "./scheduler.ts";
import { cutStage } from "./stages/cut-stage.ts";
import type { Pass, Stage, StageKind } from "./stages/stage.ts";
import type { PlannedTask } from "./stages/stage-work.ts";

export interface PlannedStep {
  /** The operator and the columns that it reads. */
  readonly label: string;
  readonly device: "cpu" | "gpu";
}

/** One stage of the plan, as `millrace plan` shows it. */
export interface PlannedStage {
  /** As in the report's `stages`. */
  readonly name: string;
  readonly kind: StageKind;
  readonly pass: string;
  /** The stages whose results it reads. */
  readonly from: readonly string[];
  /** Set if it writes an exchange for a later stage. */
  readonly exchange?: "range" | "bucket";
  readonly steps: readonly PlannedStep[];
  /** Absent where they depend on what earlier stages find. A stage that turns out to have none is passed over. */
  readonly tasks?: readonly { readonly rows: number; readonly columns: number }[];
  /** What each holder in one of those tasks is granted if all want their share. */
  readonly memoryBytes?: Readonly<Partial<Record<Holder, number>>>;
}

export interface Describing {
  readonly workflow: LoadedWorkflow;
  readonly input: TableSource;
  readonly sides: SideSources;
  readonly capacity: Capacity;
  readonly store: ObjectStore;
  readonly device: DeviceSettings;
}

const EXCHANGES: Partial<Record<StageKind, PlannedStage["exchange"]>> = {
  scan: "range",
  aggregate: "range",
  sort: "range",
  partition: "bucket",
  "window-input": "bucket",
  "window-frames": "bucket",
};

const COMPUTE_OUTPUTS: readonly StageKind[] = ["encode", "partition", "write-ranges"];

/** Whether it only does what the stage before it has left: a sort after hashing, or the files that got no rows. */
const isFallback = ({ kind, from }: Stage): boolean => (kind === "sort" || kind === "write-ranges") && from.length > 1;

function stepsOf(stage: Stage, { workflow: { program }, device }: Describing): PlannedStep[] {
  const placed = (step: Request | StepNode) => ({ label: step.label, device: placeOf(step, device) });
  const computing = (slots: readonly Slot[]) =>
    nodesReplayed(slots)
      .filter((node): node is StepNode => node.kind === "step" && !node.window)
      .map(placed);
  if (stage.kind === "scan" || stage.kind === "scatter")
    return stage.requests.map((id) => placed(program.requests.get(id)!));
  if (stage.kind === "store")
    return stage.stores.map(({ id }) => ({ label: program.stores.get(id)!.label, device: "cpu" }));
  if (stage.kind === "window-input") return computing(windowPlanOf(program, stage).inputs);
  if (stage.kind === "window-frames") return windowPlanOf(program, stage).steps.map(placed);
  if (COMPUTE_OUTPUTS.includes(stage.kind))
    return stage.copies || isFallback(stage) ? [] : computing(outputSlots(program));
  const fused = "barrier" in stage && "output" in stage && stage.output ? computing(outputSlots(program)) : [];
  if (stage.kind === "merge") return fused;
  if (isFallback(stage) || (stage.kind !== "aggregate" && stage.kind !== "sort" && stage.kind !== "repeat")) return [];
  const { barrier, inputs } = barrierPlanOf(program, stage);
  return [...computing(inputs), { label: barrier.label, device: "cpu" }, ...fused];
}

/**
 * The stages as they would run, and what the last is planned for. Those that read a table which is there already are cut
 * as the scheduler would cut them.
 */
export async function describeStages(
  passes: readonly Pass[],
  describing: Describing,
): Promise<{ stages: PlannedStage[]; capacity: Capacity }> {
  const { workflow, input, sides, store } = describing;
  let { capacity } = describing;
  const all = passes.flatMap(({ name: pass, stages }) => stages.map((stage) => ({ pass, stage })));
  const sources = new Map(
    all.flatMap(({ stage }) =>
      stage.kind === "source" ? [[stage.name, stage.side === undefined ? input : sides.get(stage.side)!]] : [],
    ),
  );
  const shownName = (name: string) => (sources.has(name) ? sourceStageName(name, sources.get(name)!) : name);
  // How outputs are encoded depends on the sizes of the fitted tables.
  const isFitted = unfittedOf(workflow).requests.length + workflow.program.stores.size === 0;

  async function tasksOf(stage: Stage): Promise<PlannedTask[] | undefined> {
    if (stage.kind === "source") return sources.get(stage.name)!.table && [];
    if (!sources.get(stage.from[0])?.table || stage.kind === "store" || isFallback(stage)) return undefined;
    if (stage.kind === "encode-columns" && !isFitted) return undefined;
    const inputs = stage.from.map((name) => ({ table: sources.get(name)?.table }));
    const work = await cutStage(stage, { workflow, capacity, store, inputs, share: async () => "" });
    if (stage.kind === "share-tables") capacity = { ...capacity, sharedTables: work.result().sharedTables };
    return [...work.tasks];
  }

  const described: PlannedStage[] = [];
  for (const { pass, stage } of all) {
    const tasks = await tasksOf(stage);
    const holders = tasks?.[0]?.type.holders;
    const offer = (holder: Holder) => [holder, Math.round(plannedMemory(capacity, holders!).offer(holder))];
    described.push({
      name: shownName(stage.name),
      kind: stage.kind,
      pass,
      from: stage.from.map(shownName),
      exchange: EXCHANGES[stage.kind],
      steps: stepsOf(stage, describing),
      tasks: tasks?.map(({ rows, columns }) => ({ rows, columns })),
      memoryBytes: holders && Object.fromEntries(holders.map(offer)),
    });
  }
  return { stages: described, capacity };
}
