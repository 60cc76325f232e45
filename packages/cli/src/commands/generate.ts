import { localRuntime, resolveSettings } from "@millrace/engine";
import { resolveUri } from "@millrace/storage";
import { type Command, Option } from "commander";
import { memoryOption, threadsOption } from "../flags/resources.ts";
import { wholeNumber } from "../flags/values.ts";
import { printReport } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

interface Flags {
  readonly rows: number;
  readonly out: string;
  readonly keys: "int" | "string";
  readonly seed: number;
  readonly overwrite?: boolean;
  readonly json?: boolean;
  readonly verbose?: boolean;
  readonly memory?: string;
  readonly threads?: number;
}

export function generate(program: Command, signal: AbortSignal): Command {
  return program
    .command("generate")
    .description("write Criteo-shaped data of any size: label, I1..I13 and C1..C26")
    .option("--rows <n>", "how many rows", wholeNumber, 1_000_000)
    .requiredOption("--out <path>", "the folder to write, or one file if it ends in .parquet")
    .addOption(new Option("--keys <kind>", "the type of C1..C26").choices(["int", "string"]).default("int"))
    .option("--seed <n>", "the same seed gives the same rows", wholeNumber, 0)
    .option("--overwrite", "replace what is there")
    .option("--json", "print the report to stdout")
    .addOption(memoryOption())
    .addOption(threadsOption())
    .addHelpText("after", "\nExample:\n  millrace generate --rows 40_000_000 --keys string --out clicks")
    .action(async ({ out, json, verbose, memory, threads, ...options }: Flags) => {
      const { generateCriteo } = await import("@millrace/tools/generate");
      const runtime = localRuntime(resolveSettings({ memory, threads }));
      printReport(
        await withProgress(signal, (job) => generateCriteo(runtime, resolveUri(out), { ...options, ...job })),
        "Generated",
        { json, verbose },
      );
    });
}
