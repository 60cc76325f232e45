import { Dataset } from "@millrace/api";
import { type DataType, usageError } from "@millrace/core";
import { type PlainValue, plainJson } from "@millrace/ops";
import type { Command } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { wholeNumber } from "../flags/values.ts";
import { isSavedWorkflow, loadSaved, type WorkflowFlags, withoutOption } from "../flags/workflow.ts";
import { whileReading } from "../terminal/interruption.ts";
import { formatTable, printJson, printResult, printWarnings } from "../terminal/printing.ts";

interface Flags extends InputFlags, Partial<WorkflowFlags>, ResourceFlags {
  readonly rows: number;
  readonly json?: boolean;
}

const MOST_CELL_CHARACTERS = 40;

/** Text is quoted, so that it cannot be taken for a number or a null, and stays on its line. */
function cellOf(value: PlainValue, { kind }: DataType): string {
  if (value instanceof Date) return kind === "date" ? value.toISOString().split("T")[0] : value.toISOString();
  const isNumber = typeof value === "number" || typeof value === "bigint" || kind === "decimal";
  const characters = [...(isNumber ? String(value) : plainJson(value)).slice(0, 4 * MOST_CELL_CHARACTERS)];
  const isCut = !isNumber && characters.length > MOST_CELL_CHARACTERS;
  return (isCut ? [...characters.slice(0, MOST_CELL_CHARACTERS - 1), "…"] : characters).join("");
}

export function head(program: Command, signal: AbortSignal): Command {
  const command = addInputFlags(program.command("head").description("show the first rows, as they are or transformed"))
    .option("--workflow <path>", "the folder of a saved workflow to apply")
    .addOption(withoutOption())
    .option("--rows <n>", "how many", wholeNumber, 5)
    .option("--json", "print an array of objects")
    .addHelpText("after", "\nExample:\n  millrace head clicks/ --workflow model/workflow --rows 10");
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const { workflow: folder, without } = flags;
    if (without && folder === undefined) throw usageError("--without needs --workflow.");
    // A store may refuse to say, and yet give the data.
    if (await isSavedWorkflow(inputs).catch(() => false))
      throw usageError(
        `${inputs[0]} is a saved workflow. Give the data first, as in head DATA --workflow ${inputs[0]}.`,
      );
    const options = executionOptions(flags);
    await using workflow =
      folder === undefined
        ? undefined
        : await whileReading(signal, () => loadSaved({ workflow: folder, without }, options));
    const input = await whileReading(signal, () => openDataset(inputs, flags));
    const dataset = workflow?.transform(input) ?? input;
    const rows = await dataset.head(flags.rows, { ...(!workflow && options), signal });
    printWarnings(Dataset.inputOf(dataset).warnings);
    if (flags.json) return printJson(JSON.parse(plainJson(rows)));
    const { schema } = dataset;
    const cells = rows.map((row) => schema.map(({ name, type }) => cellOf(row[name], type)));
    printResult(formatTable([schema.map(({ name }) => name), ...cells]));
  });
}
