// All that the rest of Millrace knows of each format of file. A new one is a module that opens it, and an entry here.
import type { ColumnReaders, TableSource, TaskType } from "@millrace/engine";
import { BED_MAGIC } from "@millrace/formats";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { openParquet } from "./columnar/parquet-input.ts";
import { stageArrowTask } from "./columnar/tasks.ts";
import type { ReadOptions } from "./common/options.ts";
import { samplesTask, transposeTask } from "./plink/tasks.ts";
import { readGenotypeColumn } from "./plink/transposed.ts";
import { parseTask } from "./text/tasks.ts";

type Opener = (store: ObjectStore, files: readonly ObjectInfo[], options: ReadOptions) => Promise<TableSource>;

export interface FileFormat {
  /** For messages. */
  readonly name: string;
  /** The values of `--format` that choose it. */
  readonly choices: readonly string[];
  /** A file with such a name must be of this format: a damaged Parquet file is never read as text. */
  readonly ending: RegExp;
  /** How a file of a binary format starts, as Latin-1. */
  readonly magic?: RegExp;
  /** Set if its files lie among others of the tool that wrote them, which are then passed over. */
  readonly hasCompanions?: boolean;
  /** The options that it takes, if not all. */
  readonly options?: readonly (keyof ReadOptions)[];
  /** Its code is loaded only for a job that reads it. */
  load(): Promise<Opener>;
  /** What its `TableSource` has threads and workers do. */
  readonly tasks?: readonly TaskType<never, unknown>[];
  readonly columnReaders?: ColumnReaders;
}

/** The format of files that show no other. */
export const TEXT = {
  name: "text",
  choices: ["csv", "tsv", "jsonl"],
  ending: /\.(csv|tsv|tab|jsonl?|ndjson)(\.(gz|zst))?$/i,
  load: async () => (await import("./text/text-input.ts")).openText,
  tasks: [parseTask],
} as const;

const FORMATS = [
  {
    name: "parquet",
    choices: ["parquet"],
    ending: /\.(parquet|parq|pq)$/i,
    magic: /^PAR[1E][^\t -~]/,
    options: ["types"],
    load: async () => openParquet,
  },
  TEXT,
  {
    name: "arrow",
    choices: ["arrow"],
    ending: /\.(arrows?|feather|ipc)$/i,
    magic: /^(ARROW1|\xff{4})/,
    options: ["types"],
    load: async () => (await import("./columnar/arrow-input.ts")).openArrow,
    tasks: [stageArrowTask],
  },
  {
    name: "plink",
    choices: ["plink"],
    ending: /\.(bed|bim|fam)$/i,
    magic: new RegExp(`^${String.fromCharCode(...BED_MAGIC)}`),
    hasCompanions: true,
    options: [],
    load: async () => (await import("./plink/plink-input.ts")).openPlink,
    tasks: [samplesTask, transposeTask],
    columnReaders: { plink: readGenotypeColumn },
  },
] as const satisfies readonly FileFormat[];

export const FILE_FORMATS: readonly FileFormat[] = FORMATS;

export const INPUT_FORMATS = [...FORMATS.flatMap(({ choices }) => choices), "delta", "iceberg"] as const;
