import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import { copyWorkflow } from "../runtime/loaded-workflow.ts";
import { sizeOf } from "../table/job-size.ts";
import { tableRows } from "../table/stored-table.ts";
import { knownRows, materialize, type TableSource } from "../table/table-source.ts";

/** The number of a source's rows. Of Parquet, only the columns of its conditions are read. */
export async function countRows(runtime: Runtime, input: TableSource, options: JobOptions): Promise<number> {
  const known = knownRows(input);
  if (known !== undefined) return known;
  const workflow = copyWorkflow({ schema: input.schema.filter(({ conflict }) => !conflict) });
  const size = sizeOf(input, workflow, [runtime.settings.scratch]);
  return Job.run(runtime, ["count", input.identity], size, options, async (job) =>
    tableRows(await job.repairing(() => materialize(job, input))),
  );
}
