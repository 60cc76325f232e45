import { loadRegistry } from "@millrace/engine";
import type { Command } from "commander";
import { pluginOption } from "../flags/resources.ts";
import { printJson } from "../terminal/printing.ts";

export function schema(program: Command): Command {
  return program
    .command("schema")
    .description("print the JSON Schema of a spec, for editors and generated clients")
    .addOption(pluginOption())
    .addHelpText("after", "\nExample:\n  millrace schema --plugin operators.js > spec.schema.json")
    .action(async ({ plugin = [] }: { plugin?: string[] }) => {
      const { specSchema } = await import("@millrace/tools/schema");
      printJson(specSchema(await loadRegistry(plugin)));
    });
}
