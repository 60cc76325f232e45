import type { ExecutionOptions, Report, WriteOptions } from "@millrace/api";
import { Dataset } from "@millrace/api/classes";
import { usageError } from "@millrace/core";
import type { OutputWay } from "@millrace/engine";
import { COMPRESSIONS } from "@millrace/formats";
import { type Command, InvalidArgumentError, Option } from "commander";
import { withProgress } from "../terminal/progress.ts";
import { collect, integer } from "./values.ts";

const FILE_FLAGS = ["overwrite", "append", "compression", "files", "partitionBy", "split", "splitBy"] as const;

export interface WriteFlags extends Pick<WriteOptions, (typeof FILE_FLAGS)[number] | "shuffle" | "seed"> {
  readonly splitWhere?: Readonly<Record<string, string>>;
  readonly fitOn?: string;
}

export interface OutputFlags extends WriteFlags {
  readonly out: string;
  readonly json?: boolean;
}

function shares(text: string): Record<string, number> {
  const parts = text.split(",").map((part) => /^\s*([^=]+?)\s*=\s*(\d*\.?\d+)\s*$/.exec(part));
  const parsed = Object.fromEntries(parts.flatMap((part) => (part ? [[part[1], Number(part[2])]] : [])));
  if (Object.keys(parsed).length < parts.length)
    throw new InvalidArgumentError("Give each part a name of its own and a share, as in train=0.9,valid=0.1.");
  return parsed;
}

function addCondition(text: string, earlier: WriteFlags["splitWhere"] = {}): WriteFlags["splitWhere"] {
  const [, name, condition] = /^\s*([^=<>!\s]+)\s*=(.*\S.*)$/s.exec(text) ?? [];
  if (name === undefined || Object.hasOwn(earlier, name))
    throw new InvalidArgumentError('Give each part a name of its own and a condition, as in "train=ts < 100".');
  return { ...earlier, [name]: condition };
}

function addGroup(command: Command, options: readonly Option[]): Command {
  for (const option of options) command.addOption(option.helpGroup("Output:"));
  return command;
}

/** The flags that say which rows go to which file. */
export const addLayoutFlags = (command: Command): Command =>
  addGroup(command, [
    new Option("--shuffle <seed>", "shuffle all the rows").argParser(integer),
    new Option("--files <count>", "the number of files to write").argParser(integer),
    new Option("--partition-by <column>", "write a column=value folder for each value (repeatable)").argParser(collect),
    new Option("--split <shares>", "write a folder for each part, as in train=0.9,valid=0.1").argParser(shares),
    new Option("--split-by <column>", "keep rows with the same value in one part (repeatable)").argParser(collect),
    new Option("--split-where <name=condition>", "write a folder for the input rows that meet it first (repeatable)")
      .argParser(addCondition)
      .conflicts(["split", "splitBy"]),
    new Option("--seed <seed>", "the seed of --split (default: 0)").argParser(integer),
  ]);

export function addOutputFlags(command: Command): Command {
  command.requiredOption("--out <dir>", "the folder to write, or - for an Arrow IPC stream on stdout");
  return addGroup(addLayoutFlags(command), [
    new Option("--overwrite", "replace what Millrace wrote there before"),
    new Option("--append", "add to what Millrace wrote there before, skipping inputs that it holds"),
    new Option("--compression <codec>", "(default: snappy)").choices(COMPRESSIONS),
  ]);
}

export const isStream = ({ out }: OutputFlags): boolean => out === "-";

export function outputWay(flags: OutputFlags): OutputWay {
  const { shuffle, files, partitionBy, split } = flags;
  if (isStream(flags)) return shuffle === undefined ? "stream" : "shuffled stream";
  return [shuffle, files, partitionBy, split].some((flag) => flag !== undefined) ? "arranged" : "columns";
}

/** `--partition-by a,b` names two columns, unless one has that very name. */
function namedColumns(given: OutputFlags["partitionBy"], names: readonly string[]): string[] | undefined {
  return given === undefined
    ? undefined
    : [given].flat().flatMap((name) => (names.includes(name) ? name : name.split(",")));
}

export function writeOptions(flags: WriteFlags, names: readonly string[]): WriteOptions {
  const { overwrite, append, compression, shuffle, seed, files } = flags;
  const split = flags.splitWhere ?? flags.split;
  const splitInput = (split && flags.fitOn !== undefined) || undefined;
  const [partitionBy, splitBy] = [flags.partitionBy, flags.splitBy].map((given) => namedColumns(given, names));
  return { overwrite, append, compression, shuffle, seed, files, split, splitInput, partitionBy, splitBy };
}

/** Refuses flags that contradict each other, which needs no data. */
export function checkOutputFlags(flags: OutputFlags): void {
  Dataset.checkWriteOptions(writeOptions(flags, []));
  if (!isStream(flags)) return;
  const flag = ([...FILE_FLAGS, "splitWhere", "json"] as const).find((name) => flags[name] !== undefined);
  if (flag) {
    const spelt = `--${flag.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`;
    throw usageError(
      `--out - writes one Arrow stream to stdout, so it cannot take ${spelt}. Leave that out, or name a folder.`,
    );
  }
  if (process.stdout.isTTY)
    throw usageError("--out - writes binary data. Pipe it to a program, or redirect it to a file.");
}

export function writeDataset(
  dataset: Dataset,
  flags: OutputFlags,
  signal: AbortSignal,
  more: ExecutionOptions & Pick<WriteOptions, "beforePublish"> = {},
): Promise<Report> {
  checkOutputFlags(flags);
  const names = dataset.schema.map(({ name }) => name);
  return withProgress(signal, async (job) => {
    if (!isStream(flags)) return dataset.toParquet(flags.out, { ...job, ...writeOptions(flags, names), ...more });
    const { beforePublish, ...execution } = more;
    const report = await Dataset.stream(dataset, process.stdout, { ...job, ...execution, shuffle: flags.shuffle });
    await beforePublish?.();
    return report;
  });
}
