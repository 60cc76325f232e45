import type { OpenOptions } from "@millrace/api";
import { Dataset } from "@millrace/api/classes";
import { withoutUndefined } from "@millrace/core";
import { DATE_ORDERS } from "@millrace/formats";
import { EMPTY_ROWS, INPUT_FORMATS } from "@millrace/sources";
import { type Command, InvalidArgumentError, Option } from "commander";
import { collect, wholeNumber } from "./values.ts";

export interface InputFlags extends Omit<OpenOptions, "nulls" | "types"> {
  readonly null?: readonly string[];
  readonly type?: OpenOptions["types"];
  readonly where?: readonly string[];
}

function addType(text: string, earlier: OpenOptions["types"]): OpenOptions["types"] {
  const at = text.lastIndexOf("=");
  if (at < 1) throw new InvalidArgumentError("It must be COLUMN=TYPE, such as zip=string.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

export function addInputFlags(command: Command): Command {
  const options = [
    new Option("--format <format>", "(default: from each file's name and first bytes)").choices(INPUT_FORMATS),
    new Option("--delimiter <text>", 'what separates cells, such as ";", "::", "tab" or "space"'),
    new Option("--names <names>", "the columns of a file with no header, such as label,I1..I13"),
    new Option("--null <text>", "one more spelling of a missing value; may be repeated").argParser(collect),
    new Option("--type <column=type>", "a type in place of the guess; may be repeated").argParser(addType),
    new Option("--header", "the first row names the columns"),
    new Option("--no-header", "the first row is data"),
    new Option("--skip-rows <n>", "how many lines come before the table").argParser(wholeNumber),
    new Option("--empty-rows <action>", "what to do with rows of nothing but delimiters").choices(EMPTY_ROWS),
    new Option("--quote <character>", 'what quotes cells, or "none"'),
    new Option("--escape <character>", "what protects a quote inside a quoted cell, such as a backslash"),
    new Option("--decimal <mark>", "the decimal mark").choices([".", ","]),
    new Option("--date-order <order>", "how to read 01/02/2024").choices(DATE_ORDERS),
    new Option("--encoding <name>", "such as windows-1252 or shift_jis"),
  ];
  for (const option of options) command.addOption(option.helpGroup("Text input (detected unless given):"));
  return command
    .option("--table-version <n>", "a Delta Lake table's version, or an Iceberg snapshot (default: the latest)")
    .option("--where <condition>", "keep the input rows for which this SQL condition is true (repeatable)", collect)
    .argument("<input...>", "files, folders, globs or URIs");
}

export async function openDataset(inputs: readonly string[], flags: InputFlags): Promise<Dataset> {
  const { format, delimiter, names, header, skipRows, emptyRows, quote, decimal, dateOrder, encoding } = flags;
  const options = { format, delimiter, names, header, skipRows, emptyRows, quote, decimal, dateOrder, encoding };
  const { null: nulls, type: types, tableVersion } = flags;
  const given = withoutUndefined({ ...options, escape: flags.escape, nulls, types, tableVersion });
  const all = await Dataset.open(inputs, given);
  return (flags.where ?? []).reduce((dataset, condition) => Dataset.where(dataset, condition, "--where"), all);
}
