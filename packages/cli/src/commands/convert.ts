import type { Command } from "commander";
import { withJobInput } from "../actions/job-input.ts";
import { addInputFlags, type InputFlags } from "../flags/input.ts";
import { addOutputFlags, type OutputFlags, writeDataset } from "../flags/output.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { printReport } from "../terminal/printing.ts";

interface Flags extends InputFlags, OutputFlags, ResourceFlags {
  readonly json?: boolean;
}

export function convert(program: Command, signal: AbortSignal): Command {
  const command = program.command("convert").description("copy data of any format to Parquet, with no workflow");
  addOutputFlags(addInputFlags(command))
    .option("--json", "print the report to stdout")
    .addHelpText("after", '\nExample:\n  millrace convert "day_*.tsv.gz" --names label,I1..I13,C1..C26 --out criteo');
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    await withJobInput(inputs, flags, signal, async (dataset) =>
      printReport(await writeDataset(dataset, flags, signal, executionOptions(flags)), "Wrote", flags),
    );
  });
}
