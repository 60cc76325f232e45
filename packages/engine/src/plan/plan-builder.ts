import { BarrierPlan, PartialGroups, type Slot, type SourceNode, type WindowPlan, windowsBehind } from "@millrace/ops";
import { fieldsBehind } from "../exec/barriers/barrier-input.ts";
import type { OutputFiles, Pass, Stage } from "./stages/stage.ts";

type Unnamed<Each> = Each extends Stage ? Omit<Each, "name"> : never;

/** Adds stages to a plan. It knows the tables that earlier ones made, so that none is made twice. */
export class PlanBuilder {
  readonly #names = new Set<string>();
  /** By the path of a side table, or undefined for the input. */
  readonly #sources = new Map<string | undefined, string>();
  readonly #barriers = new Map<string, { readonly name: string; readonly fields: ReadonlySet<string> }>();
  /** By the stage that has a table: the last that has added windows to it, and all the windows so far. */
  readonly #windows = new Map<string, { readonly name: string; readonly ids: readonly string[] }>();
  #stages: Stage[] = [];

  /** `finished` are the stages that have already run. */
  constructor(finished: readonly Stage[]) {
    for (const stage of finished) this.#note(stage);
  }

  /** Gives the stage's name, which is `wanted` unless that is taken. */
  add(wanted: string, unnamed: Unnamed<Stage>): string {
    let name = wanted;
    for (let twin = 2; this.#names.has(name); twin++) name = `${wanted} (${twin})`;
    const stage = { name, ...unnamed };
    this.#stages.push(stage);
    this.#note(stage);
    return name;
  }

  /** The stages that were added since the last call, as a pass if there are any. */
  endPass(name: string): Pass[] {
    const stages = this.#stages;
    this.#stages = [];
    return stages.length > 0 ? [{ name, stages }] : [];
  }

  /** The stage that has the input's table, or a side table. */
  source(side?: string): string {
    const name = side === undefined ? "input" : `side table ${side}`;
    return this.#sources.get(side) ?? this.add(name, { kind: "source", progress: name, from: [], side });
  }

  /**
   * The stage whose table the slots are computed from. They must have one origin. A barrier that has to run for them
   * also makes the fields of `later` slots, if their inputs are fitted after this many more passes.
   */
  tableFor(slots: readonly Slot[], later: readonly Slot[] = [], passesBefore = 0): string {
    const table = this.#storedTable(slots, later, passesBefore);
    const plans = windowsBehind(slots, this.#windows.get(table)?.ids);
    for (const plan of plans) this.#addWindows(table, plan);
    return this.#windows.get(table)?.name ?? table;
  }

  /** The earlier stage that has written all the fields of a barrier that the slots need, if there is one. */
  madeTable(slots: readonly Slot[]): string | undefined {
    const { origin } = slots[0].rows;
    if (origin.kind !== "barrier") return undefined;
    const earlier = this.#barriers.get(origin.id);
    return fieldsBehind(slots, origin.id).every(({ name }) => earlier?.fields.has(name)) ? earlier?.name : undefined;
  }

  /** Adds the stages that write these fields of one barrier to scratch, or else make the workflow's `output` of them. */
  barrier(wanted: readonly SourceNode[], output?: OutputFiles, later: readonly Slot[] = [], passesBefore = 0): string {
    const plan = new BarrierPlan(wanted);
    const { id, label, repeat } = plan.barrier;
    const from = [this.tableFor(plan.inputs, later, passesBefore)];
    const ref = { barrier: id, fields: wanted.map(({ name }) => name) };
    if (repeat) return this.add(`${label}: repeat`, { kind: "repeat", progress: label, from, ...ref, output });
    const progress = `${label}, merging`;
    const hashed = PartialGroups.of(plan)
      ? [this.add(`${label}: aggregate`, { kind: "aggregate", progress: label, from, ...ref })]
      : [];
    const sorted = this.add(`${label}: sort`, { kind: "sort", progress: label, from: [...from, ...hashed], ...ref });
    const sampled = this.add(`${label}: sample keys`, { kind: "sample", progress, from: [sorted] });
    return this.add(`${label}: merge`, { kind: "merge", progress, from: [sampled], ...ref, output });
  }

  #storedTable(slots: readonly Slot[], later: readonly Slot[], passesBefore: number): string {
    const { origin } = slots[0].rows;
    if (origin.kind !== "barrier") return this.source(origin.kind === "side" ? origin.path : undefined);
    const made = this.madeTable(slots);
    if (made !== undefined) return made;
    const needed = fieldsBehind(slots, origin.id);
    const ready = fieldsBehind(later, origin.id).filter(({ waits }) => waits <= passesBefore);
    const fields = [...new Set([...needed, ...ready])].sort((a, b) => a.id - b.id);
    return this.barrier(fields, undefined, later, passesBefore);
  }

  #addWindows(table: string, { label, ids: windows }: WindowPlan): void {
    const read = this.#windows.get(table)?.name ?? table;
    const add = (step: string, kind: "window-input" | "window-frames" | "window-order", from: readonly string[]) =>
      this.add(`${label}: ${step}`, { kind, progress: `${label}, ${step}`, from, windows, table });
    const partitioned = add("partition", "window-input", [read]);
    const computed = add("frames", "window-frames", [partitioned, read]);
    add("row order", "window-order", [computed, read]);
  }

  #note(stage: Stage): void {
    const { name } = stage;
    this.#names.add(name);
    if (stage.kind === "source") this.#sources.set(stage.side, name);
    if (stage.kind === "window-order")
      this.#windows.set(stage.table, { name, ids: [...(this.#windows.get(stage.table)?.ids ?? []), ...stage.windows] });
    if ((stage.kind === "merge" || stage.kind === "repeat") && !stage.output)
      this.#barriers.set(stage.barrier, { name, fields: new Set(stage.fields) });
  }
}
