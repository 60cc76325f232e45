import { sumOf } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { encodeTask } from "../exec/output/encode-task.ts";
import type { Piece } from "../exec/output/pieces.ts";
import type { Job } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { rowsOf, type StoredFile } from "../table/stored-table.ts";
import type { TracedTable } from "./fit-rows.ts";
import { type EncodePlan, planTransform } from "./plan-transform.ts";
import { Stages } from "./stages.ts";

/** Wide enough that the order of the names is the order of the rows. */
export const partName = (part: number, count: number): string =>
  `part-${String(part).padStart(Math.max(5, String(count - 1).length), "0")}.parquet`;

/** Transforms a table into Parquet files in `folder`, in row order. */
export async function writeParts(
  job: Job,
  fitted: LoadedWorkflow,
  input: TracedTable,
  folder: string,
  compression: Compression,
): Promise<StoredFile[]> {
  const stages = Stages.forOutputs(job, fitted, input);
  const slots = fitted.program.outputs.map(({ slot }) => slot);
  const fields = slots.flatMap(({ node }) => (node.kind === "source" && node.made ? node : []));
  if (fields.length === slots.length)
    return stages.write(fitted, fields, { compression, uriOf: (part, count) => `${folder}/${partName(part, count)}` });
  const { workflow: loaded, table } = await stages.scanFor(fitted, slots);
  const { parts, pieceTasks, fileTasks } = planTransform(loaded.program, table, job.capacity);
  const uriOf = (part: number) => `${folder}/${partName(part, parts.length)}`;
  const workflow = await job.share(loaded);
  const pieces: Piece[][] = parts.map(() => []);
  const encode = ({ lanes, parts: positions }: EncodePlan, isWhole: boolean) => {
    const files = positions.map((part) => ({
      groups: parts[part],
      ...(isWhole && { uri: uriOf(part), pieces: pieces[part] }),
    }));
    const rows = sumOf(positions, (part) => sumOf(parts[part], rowsOf));
    const columns = lanes.flat().length + Number(isWhole && pieceTasks.length > 0);
    return job.run(encodeTask, { workflow, lanes, files, compression }, rows * columns);
  };

  const onlyJoins = fileTasks[0].lanes.length === 0;
  if (pieceTasks.length > 0) job.beginStage(onlyJoins ? "transform" : "transform, large tables", table);
  for (const [task, files] of (await job.all(pieceTasks.map((plan) => encode(plan, false)))).entries())
    for (const [at, { ref }] of files.entries())
      pieces[pieceTasks[task].parts[at]].push({ ref, columns: pieceTasks[task].lanes.flat() });
  job.beginStage(onlyJoins ? "join columns" : "transform", table);
  return (await job.all(fileTasks.map((plan) => encode(plan, true)))).flat();
}
