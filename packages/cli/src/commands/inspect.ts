import { Dataset, Workflow } from "@millrace/api";
import { formatSize, sumOf, usageError } from "@millrace/core";
import { type FittedWorkflow, inputBytes, knownRows, type TableSnapshot } from "@millrace/engine";
import { tablesOf } from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import { type Command, Option } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { pluginOption } from "../flags/resources.ts";
import { isSavedWorkflow, loadSaved, withoutOption } from "../flags/workflow.ts";
import { describeSchema, describeSpec } from "../terminal/describe.ts";
import { whileReading } from "../terminal/interruption.ts";
import { counted, printJson, printResult, printWarnings } from "../terminal/printing.ts";

interface Flags extends InputFlags {
  readonly plugin?: string[];
  readonly json?: boolean;
  readonly types?: boolean;
  readonly without?: readonly string[];
}

const FORMAT_NAMES = { delta: "Delta Lake", iceberg: "Iceberg" };

const describeVersion = ({ format, uri, version }: Pick<TableSnapshot, "format" | "uri" | "version">) =>
  `${format === "delta" ? "version" : "snapshot"} ${version} of the ${FORMAT_NAMES[format]} table ${uri}`;

function describeInputs(inputs: FittedWorkflow["fit"]["inputs"]): string {
  const files = inputs.filter(({ table }) => !table);
  const latest = new Map(inputs.flatMap(({ table, ...rest }) => (table ? [[table.id, { ...rest, ...table }]] : [])));
  const tables = [...latest.values()].map(describeVersion);
  return [...tables, ...(files.length > 0 || tables.length === 0 ? [counted(files.length, "file")] : [])].join(" and ");
}

async function inspectWorkflow(folder: string, { plugin: modules, json, types, without }: Flags): Promise<void> {
  const { fitted } = Workflow.internalsOf(await loadSaved({ workflow: folder, without }, { plugins: modules }));
  const { definition, program, fit } = fitted;
  if (types) return printResult((await import("../actions/row-types.ts")).rowTypes(program));
  const tables = tablesOf(definition).map((table) => ({
    file: table.parts[0].file,
    size: sumOf(table.parts, ({ size }) => size),
    ...table,
  }));
  const { spec, input: inputSchema, declaredPlugins: plugins } = definition;
  if (json)
    return printJson({ kind: "workflow", spec, plugins, fit, inputSchema, outputSchema: program.outputSchema, tables });
  const bytes = formatSize(sumOf(tables, ({ size }) => size));
  printResult(
    `A workflow fitted on ${counted(fit.rows, "row")} of ${describeInputs(fit.inputs)}, with ${counted(tables.length, "table")} (${bytes}).`,
  );
  for (const { name, version } of plugins ?? []) printResult(`It needs version ${version} of the plugin ${name}.`);
  printResult(`\nGraph\n${describeSpec(spec)}\n\nOutput\n${describeSchema(program.outputSchema)}`);
}

async function inspectDataset(inputs: readonly string[], flags: Flags): Promise<void> {
  const dataset = await openDataset(inputs, flags);
  const input = Dataset.inputOf(dataset);
  const { table, schema, files, snapshot } = input;
  const warnings = [...input.warnings, ...schema.flatMap(({ conflict }) => conflict ?? [])];
  // Text has no row count until it is parsed.
  const rows = flags.where ? await dataset.count() : knownRows(input);
  const rowGroups = table && sumOf(table.files, (file) => file.groupRows.length);
  printWarnings(warnings);
  if (flags.json)
    return printJson({
      kind: "dataset",
      table: snapshot && { format: snapshot.format, id: snapshot.id, version: snapshot.version },
      files: files.length,
      bytes: inputBytes(input),
      rows,
      rowGroups,
      schema,
      warnings,
    });
  const groups = rowGroups === undefined ? "" : ` in ${counted(rowGroups, "row group")}`;
  const extent = rows === undefined ? "" : `, ${counted(rows, "row")}${groups}`;
  if (snapshot) printResult(`This is ${describeVersion(snapshot)}.`);
  printResult(
    `${counted(files.length, "file")} (${formatSize(inputBytes(input))}), ${counted(schema.length, "column")}${extent}.`,
  );
  printResult(`\n${describeSchema(schema)}`);
}

export function inspect(program: Command, signal: AbortSignal): Command {
  return addInputFlags(program.command("inspect").description("describe a dataset or a saved workflow"))
    .addOption(pluginOption())
    .option("--json", "print JSON")
    .addOption(new Option("--types", "print the TypeScript types of a saved workflow's live rows").conflicts("json"))
    .addOption(withoutOption())
    .addHelpText(
      "after",
      "\nExamples:\n  millrace inspect clicks/\n  millrace inspect model/workflow --json\n  millrace inspect model/workflow --types > rows.ts",
    )
    .action(async (inputs: string[], flags: Flags) => {
      const isWorkflow = await isSavedWorkflow(inputs);
      if (!isWorkflow && (flags.types || flags.without))
        throw usageError(
          `--${flags.types ? "types" : "without"} needs the folder of a saved workflow, and ${inputs[0]} has no workflow.json.`,
        );
      await whileReading(signal, () =>
        isWorkflow ? inspectWorkflow(resolveUri(inputs[0]), flags) : inspectDataset(inputs, flags),
      );
    });
}
