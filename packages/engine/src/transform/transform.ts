import { sumOf } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import type { ObjectInfo } from "@millrace/storage";
import { rowsOf, type StoredFile } from "../input/table.ts";
import type { Job } from "../job/job.ts";
import type { TracedTable } from "../stages/fit-rows.ts";
import { Stages } from "../stages/stages.ts";
import type { LoadedWorkflow } from "../tasks/workflow-cache.ts";
import { assembleTask } from "./assemble-task.ts";
import { encodeTask } from "./encode-task.ts";
import { planTransform } from "./plan-transform.ts";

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
  const { parts, byColumns, tasks } = planTransform(loaded.program, table, job.capacity);
  const uriOf = (part: number) => `${folder}/${partName(part, parts.length)}`;
  const workflow = await job.share(loaded);
  job.beginStage("transform", table);
  const outputs = await job.all(
    tasks.map(({ lanes, parts: positions }) => {
      const files = positions.map((part) => ({ uri: byColumns ? undefined : uriOf(part), groups: parts[part] }));
      const values =
        sumOf(
          files.flatMap(({ groups }) => groups),
          rowsOf,
        ) * lanes.flat().length;
      return job.run(encodeTask, { workflow, lanes, files, compression }, values);
    }),
  );
  if (!byColumns) return outputs.flat();

  const pieces: ObjectInfo[][] = parts.map(() => []);
  for (const [task, files] of outputs.entries())
    for (const [at, { ref }] of files.entries()) pieces[tasks[task].parts[at]].push(ref);
  job.beginStage("join columns", table);
  return job.all(
    parts.map((groups, part) =>
      job.run(
        assembleTask,
        { workflow, uri: uriOf(part), pieces: pieces[part], groupRows: groups.map(rowsOf) },
        sumOf(groups, rowsOf),
      ),
    ),
  );
}
