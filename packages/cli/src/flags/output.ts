import type { Dataset, Report, WriteOptions } from "@millrace/api";
import { COMPRESSIONS } from "@millrace/formats";
import { type Command, Option } from "commander";
import { withProgress } from "../progress.ts";

export interface OutputFlags extends Pick<WriteOptions, "overwrite" | "compression"> {
  readonly out: string;
}

export function addOutputFlags(command: Command): Command {
  return command
    .requiredOption("--out <dir>", "the folder to write")
    .addOption(new Option("--overwrite", "replace what Millrace wrote there before").helpGroup("Output:"))
    .addOption(new Option("--compression <codec>", "(default: snappy)").choices(COMPRESSIONS).helpGroup("Output:"));
}

export function writeDataset(
  dataset: Dataset,
  flags: OutputFlags,
  signal: AbortSignal,
  more: Parameters<Dataset["toParquet"]>[1] = {},
): Promise<Report> {
  const { out, overwrite, compression } = flags;
  return withProgress(signal, (job) => dataset.toParquet(out, { ...job, overwrite, compression, ...more }));
}
