import { marksFirsts, nodesBehind, outputSlots, type Program, sourcesBehind } from "@millrace/ops";
import { fusedFields } from "../exec/barriers/fused-steps.ts";
import { partitionTask } from "../exec/output/buckets.ts";
import { residentBytes } from "../exec/table-cache.ts";
import type { Capacity } from "../runtime/task.ts";
import { plannedMemory } from "../runtime/task-memory.ts";
import { PlanBuilder } from "./plan-builder.ts";
import { planSource } from "./plan-fit.ts";
import { isArranged, type Layout } from "./stages/layout.ts";
import { largeTables } from "./stages/sharing.ts";
import type { OutputFiles, Pass, Stage, StreamRequest } from "./stages/stage.ts";

/** Where a transform's rows go. */
export type Target = { readonly output: OutputFiles; readonly layout?: Layout } | { readonly stream: StreamRequest };

export interface TransformContext {
  readonly capacity: Capacity;
  /** Where rows go that are transformed ahead. */
  readonly scratchFolder: string;
}

/**
 * What a later stage needs of the rows. A `numbered` one must know each row's position in the output, and of a
 * `partial` one only the start will be read.
 */
type RowUse = "numbered" | "streamed" | "partial";

/**
 * Whether to transform into scratch before rows are arranged or streamed. That is needed for positions if rows are
 * dropped or repeated. And it is cheaper if the tables do not all fit beside whole rows, since it can go by columns.
 */
function transformsAhead(program: Program, use: RowUse, capacity: Capacity): boolean {
  const slots = outputSlots(program);
  const [source] = sourcesBehind(slots);
  if (slots.some(({ rows }) => rows !== source?.outputs[0].rows)) return use === "numbered";
  const tables = nodesBehind(slots).flatMap((node) => (node.kind === "step" && node.lookup) || []);
  return use !== "partial" && residentBytes(tables) > plannedMemory(capacity, partitionTask.holders).offer("tables");
}

/** Adds the stages that write the output in row order, and gives the last. */
function addEncoding(builder: PlanBuilder, program: Program, output: OutputFiles): string {
  const slots = outputSlots(program);
  const fields = fusedFields(slots);
  // The barrier writes the files itself, unless a fit has left its rows in scratch.
  if (fields && !builder.madeTable(slots)) return builder.barrier(fields, output);
  const table = builder.tableFor(slots);
  const pieces = builder.add("transform: encode columns", {
    kind: "encode-columns",
    progress: "transform, large tables",
    from: [table],
    output,
  });
  return builder.add("transform: write", { kind: "encode", progress: "transform", from: [table, pieces], output });
}

/** What a stage that takes whole output rows reads. */
function addRows(builder: PlanBuilder, program: Program, use: RowUse, { capacity, scratchFolder }: TransformContext) {
  if (!transformsAhead(program, use, capacity)) return { from: [builder.tableFor(outputSlots(program))] };
  return {
    from: [addEncoding(builder, program, { folder: scratchFolder, compression: "snappy" })],
    copies: true as const,
  };
}

function addStream(builder: PlanBuilder, program: Program, stream: StreamRequest, context: TransformContext): void {
  const { shuffle, shard, wantedRows } = stream;
  // Distinct keeps the earliest rows, so equal shares of its input would leave the last shards with few.
  const isLopsided = (shard?.count ?? 1) > 1 && nodesBehind(outputSlots(program)).some(marksFirsts);
  const use = shuffle !== undefined || isLopsided ? "numbered" : wantedRows === undefined ? "streamed" : "partial";
  let rows = addRows(builder, program, use, context);
  if (shuffle !== undefined) {
    const layout = { shuffle, files: 1 };
    rows = {
      ...rows,
      from: [builder.add("shuffle", { kind: "partition", progress: "shuffle", ...rows, layout, stream })],
    };
  }
  builder.add("stream", { kind: "stream", progress: "stream", ...rows, stream });
}

function addFiles(
  builder: PlanBuilder,
  program: Program,
  target: Extract<Target, { output: unknown }>,
  context: TransformContext,
): void {
  const { output, layout = {} } = target;
  if (!isArranged(layout)) return void addEncoding(builder, program, output);
  const rows = addRows(builder, program, "numbered", context);
  const ranges = { kind: "write-ranges", ...rows, output, layout } as const;
  const hasFolders = (layout.partitionBy?.length ?? 0) > 0;
  if (layout.shuffle === undefined && !hasFolders)
    return void builder.add("write", { ...ranges, progress: "transform" });
  const verb = layout.shuffle === undefined ? "partition" : "shuffle";
  const buckets = builder.add(verb, { kind: "partition", progress: verb, ...rows, layout });
  const written = builder.add("write", { kind: "write-buckets", progress: "write", ...rows, from: [buckets], output });
  // Each file that was asked for exists, even if no row fell to it.
  if (!hasFolders) builder.add("write empty files", { ...ranges, progress: "write", from: [...rows.from, written] });
}

/** The passes that apply a fitted workflow, after the stages that have `finished`. The last stage gives the rows. */
export function planTransform(
  program: Program,
  target: Target,
  context: TransformContext,
  finished: readonly Stage[] = [],
): Pass[] {
  const builder = new PlanBuilder(finished);
  const source = planSource(builder);
  if (largeTables(program, context.capacity).length > 0) {
    const wantedRows = "stream" in target ? target.stream.wantedRows : undefined;
    const name = "transform: share tables";
    builder.add(name, { kind: "share-tables", progress: name, from: [builder.source()], wantedRows });
  }
  if ("stream" in target) addStream(builder, program, target.stream, context);
  else addFiles(builder, program, target, context);
  return [...source, ...builder.endPass("transform")];
}
