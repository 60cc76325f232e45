import { dirname, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { Dataset } from "@millrace/api";
import { clamp, isNested, usageError } from "@millrace/core";
import type { InputColumn } from "@millrace/ops";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import type { Sample } from "../actions/column-roles.ts";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { printMessage, printWarnings } from "../terminal/printing.ts";

const SAMPLED_VALUES = 200_000;
const MOST_SAMPLED_ROWS = 5000;

interface Flags extends InputFlags {
  readonly out?: string;
}

async function sampleOf(dataset: Dataset, schema: readonly InputColumn[], signal: AbortSignal): Promise<Sample> {
  // Lists may be long, and nothing is learnt from their values.
  const names = schema.flatMap(({ name, type, conflict }) => (isNested(type) || conflict ? [] : name));
  if (names.length === 0) return { rows: [], isWhole: false };
  const count = clamp(Math.floor(SAMPLED_VALUES / names.length), 1, MOST_SAMPLED_ROWS);
  const rows = await dataset.select(names).head(count, { signal });
  return { rows, isWhole: rows.length < count };
}

/** The schema that the package holds. Inside the project its path is relative, so that it holds in every checkout. */
function schemaLocation(out = "spec.yaml"): string {
  const url = new URL("spec.schema.json", import.meta.url);
  const path = fileURLToPath(url);
  if (out.includes("://") || !path.startsWith(process.cwd() + sep)) return url.href;
  return relative(dirname(out), path).split(sep).map(encodeURIComponent).join("/");
}

export function init(program: Command, signal: AbortSignal): Command {
  const command = program.command("init").description("look at data, and write a starter spec for it");
  return addInputFlags(command)
    .option("--out <file>", "write the spec to this new file, not to stdout")
    .addHelpText("after", "\nExample:\n  millrace init clicks.csv --out clicks.yaml")
    .action(async (inputs: string[], flags: Flags) => {
      const dataset = await openDataset(inputs, flags);
      const { schema, warnings } = Dataset.inputOf(dataset);
      // A row of totals, or units in cells, would otherwise show only as a number taken for a category.
      printWarnings(warnings);
      const { starterSpec } = await import("../actions/starter-spec.ts");
      const sample = await sampleOf(dataset, schema, signal);
      const spec = `# yaml-language-server: $schema=${schemaLocation(flags.out)}\n${starterSpec(schema, sample)}`;
      if (flags.out === undefined) return void process.stdout.write(spec);
      if (!(await storage.createIfAbsent(resolveUri(flags.out), Buffer.from(spec))))
        throw usageError(`${flags.out} already exists. Remove it, or choose another name.`);
      printMessage(`Wrote ${flags.out}.`);
    });
}
