import { clamp, isNested, usageError } from "@millrace/core";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { starterSpec } from "../actions/starter-spec.ts";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { printMessage } from "../terminal/printing.ts";

const SAMPLED_VALUES = 200_000;
const MOST_SAMPLED_ROWS = 5000;

interface Flags extends InputFlags {
  readonly out?: string;
}

export function init(program: Command, signal: AbortSignal): Command {
  const command = program.command("init").description("look at data, and write a starter spec for it");
  return addInputFlags(command)
    .option("--out <file>", "write the spec to this new file, not to stdout")
    .addHelpText("after", "\nExample:\n  millrace init clicks.csv --out clicks.yaml")
    .action(async (inputs: string[], flags: Flags) => {
      const dataset = await openDataset(inputs, flags);
      const { schema } = dataset;
      // Lists may be long, and nothing is learnt from their values.
      const count = schema.some(({ type }) => isNested(type)) ? 0 : Math.floor(SAMPLED_VALUES / schema.length);
      const rows = count > 0 ? await dataset.head(clamp(count, 1, MOST_SAMPLED_ROWS), { signal }) : [];
      const spec = starterSpec(schema, rows);
      if (flags.out === undefined) return void process.stdout.write(spec);
      if (!(await storage.createIfAbsent(resolveUri(flags.out), Buffer.from(spec))))
        throw usageError(`${flags.out} already exists. Remove it, or choose another name.`);
      printMessage(`Wrote ${flags.out}.`);
    });
}
