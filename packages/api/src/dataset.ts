import type { Writable } from "node:stream";
import { type Schema, usageError } from "@millrace/core";
import {
  bindInput,
  copyWorkflow,
  countRows,
  filteredInput,
  type InputSplit,
  type JobOptions,
  type LoadedWorkflow,
  projectedInput,
  type Report,
  type Runtime,
  readFor,
  splitInput,
  splitNames,
  type TableSource,
  transformedInput,
  type WriteOptions,
  writeParquet,
} from "@millrace/engine";
import { type PlainRow, type Selector, validate } from "@millrace/ops";
import { InputOptions } from "@millrace/sources";
import { resolveUri } from "@millrace/storage";
import type { RecordBatch, Table } from "apache-arrow";
import { type OpenOptions, openLocations } from "./open.ts";
import {
  type BatchOptions,
  batchSettings,
  type SplitOptions,
  splitSettings,
  writeSettings,
} from "./options/data-options.ts";
import { JobOptionsSchema } from "./options/job-options.ts";
import { arrowInput } from "./reading/from-arrow.ts";
import { rowsInput } from "./reading/from-rows.ts";
import { type ExecutionOptions, refuseExecutionOptions, runtimeFor, splitExecutionOptions } from "./runtime.ts";

export interface FromOptions {
  /** Types in place of those that the first rows suggest, by column, range or struct field: `{ price: "float64" }`. */
  readonly types?: Readonly<Record<string, string>>;
}

interface Transformation {
  /** Absent when the source already is a workflow's output, as some rows or columns of one are. */
  readonly workflow?: LoadedWorkflow;
  readonly runtime: Runtime;
  /** Fails if a table that the rows are computed with has been removed. */
  readonly checkTables?: () => void;
}

function requireDataset(given: unknown): void {
  if (!(given instanceof Dataset))
    throw usageError("A Dataset is needed here. Make one with await Dataset.open(path).");
}

/** A table in storage or memory, or a workflow's output that is yet to be computed. Opening one reads only metadata. */
export class Dataset implements AsyncDisposable {
  readonly #source: () => TableSource;
  readonly #transformation: Transformation | undefined;
  #dispose: (() => Promise<void>) | undefined;

  private constructor(source: () => TableSource, transformation?: Transformation) {
    this.#source = source;
    this.#transformation = transformation;
  }

  /** Opens files, folders, globs or URIs as one table. A Delta Lake or Iceberg table stays at the version that it has now. */
  static async open(locations: string | readonly string[], options: OpenOptions = {}): Promise<Dataset> {
    const input = await openLocations(locations, options);
    return new Dataset(() => input);
  }

  /**
   * A stream of any length, such as a database cursor: a sync or async iterable of row objects or Arrow batches. Its
   * first rows are read now, for their types. The first job reads the rest, once, into scratch that later jobs use too.
   *
   * @example
   * await using orders = await Dataset.from(cursor, { types: { price: "float64", tags: "list<string>" } });
   * await workflow.fit(orders);
   */
  static async from(rows: Iterable<object> | AsyncIterable<object>, options: FromOptions = {}): Promise<Dataset> {
    refuseExecutionOptions(options, "Dataset.from");
    const { types } = validate(InputOptions.unwrap().pick({ types: true }), options, "The options of Dataset.from");
    const { openStream } = await import("./reading/from-stream.ts");
    const { input, dispose } = await openStream(rows, types);
    const dataset = new Dataset(() => input);
    dataset.#dispose = dispose;
    return dataset;
  }

  /** A table of apache-arrow. It is not copied, so leave it unchanged while the Dataset is in use. */
  static fromArrow(table: Table | RecordBatch): Dataset {
    const input = arrowInput(table);
    return new Dataset(() => input);
  }

  /**
   * Objects as rows. Each column's type follows from all its values: whole numbers are int64, other numbers
   * float64, Dates timestamps, arrays lists and objects structs. Null, undefined and an absent key are missing.
   */
  static fromRows(rows: readonly object[]): Dataset {
    const input = rowsInput(rows);
    return new Dataset(() => input);
  }

  /** @internal */
  static inputOf(dataset: Dataset): TableSource {
    requireDataset(dataset);
    dataset.#transformation?.checkTables?.();
    return dataset.#input();
  }

  /** @internal */
  static transformed(dataset: Dataset, transformation: Transformation & { workflow: LoadedWorkflow }): Dataset {
    requireDataset(dataset);
    const source = () => readFor(transformation.workflow, dataset.#input());
    const checkTables = () => {
      dataset.#transformation?.checkTables?.();
      transformation.checkTables?.();
    };
    return new Dataset(source, { ...transformation, checkTables });
  }

  /** @internal As `filter`, with the name that errors give the condition. */
  static where(dataset: Dataset, condition: string, option: string): Dataset {
    return dataset.#derived(filteredInput(dataset.#input(), condition, option));
  }

  /** @internal The rows of the input that `toParquet` with these options puts in one part. */
  static partOf(dataset: Dataset, options: WriteOptions, name: string): Dataset {
    return dataset.#parts(writeSettings(options).layout.inputSplit!)[name];
  }

  /** @internal */
  static checkWriteOptions(options: WriteOptions): void {
    writeSettings(options);
  }

  /** @internal */
  static async stream(dataset: Dataset, sink: Writable, options: BatchOptions & ExecutionOptions): Promise<Report> {
    const { rest, compute } = dataset.#job("batches", options);
    const { writeArrowStream } = await import("./on-demand.ts");
    return writeArrowStream(compute(), batchSettings(rest), sink);
  }

  get schema(): Schema {
    return this.#input().schema;
  }

  /** For a Delta Lake or Iceberg table: the version that it reads, which the option of that name opens again. */
  get tableVersion(): string | undefined {
    return this.#source().snapshot?.version;
  }

  /**
   * The rows for which an SQL condition is true. Files and row groups that it rules out are not read.
   *
   * @example
   * const recent = dataset.filter("ts >= '2024-06-01' AND country IN ('DE', 'FR')");
   */
  filter(condition: string): Dataset {
    if (typeof condition !== "string") throw usageError('filter takes an SQL condition as text, such as "price > 0".');
    return Dataset.where(this, condition, "filter");
  }

  /** The columns that the selectors choose, as those of a branch do. */
  select(...selectors: Selector[]): Dataset {
    if (selectors.length === 0) throw usageError("select needs at least one column.");
    return this.#derived(projectedInput(this.#input(), selectors));
  }

  /** The number of rows. For Parquet that is neither filtered nor transformed, it comes from the footers. */
  async count(options: JobOptions & ExecutionOptions = {}): Promise<number> {
    const { rest, compute } = this.#job("count", options);
    const settings = validate(JobOptionsSchema, rest, "The options of count");
    const { runtime, input, workflow } = compute();
    const keepsRows = workflow.program.outputs[0].slot.rows.madeBy === "the input";
    return countRows(runtime, keepsRows ? input : this.#input(), settings);
  }

  /**
   * Divides the rows into disjoint Datasets that keep their order: at random by a seed, or by conditions, of which
   * the first that is true decides.
   *
   * @example
   * const { train, valid } = dataset.split({ train: 0.9, valid: 0.1, by: "user", seed: 7 });
   * const { past, recent } = dataset.split({ past: "ts < 100", recent: "ts >= 100" });
   */
  split<Name extends string>(options: SplitOptions<Name>): Record<Exclude<Name, "by" | "seed">, Dataset> {
    return this.#parts(splitSettings(options));
  }

  /** The first rows, as objects like those of `transformRow`. Only as much is read as they need. */
  async head(rows = 5, options: JobOptions & ExecutionOptions = {}): Promise<PlainRow[]> {
    if (!Number.isSafeInteger(rows) || rows < 0) throw usageError(`head needs a number of rows, and got ${rows}.`);
    const { rest, compute } = this.#job("head", options);
    const { readHead } = await import("./on-demand.ts");
    return readHead(compute(), rows, validate(JobOptionsSchema, rest, "The options of head"));
  }

  /** All the rows in memory. A table too large for the memory limit is refused. */
  async toArrow(options: JobOptions & ExecutionOptions = {}): Promise<Table> {
    const { rest, compute } = this.#job("toArrow", options);
    const { readTable } = await import("./on-demand.ts");
    return readTable(compute(), validate(JobOptionsSchema, rest, "The options of toArrow"));
  }

  /**
   * The rows as Arrow record batches, computed as the loop asks for them. Leaving the loop frees everything.
   *
   * @example
   * for await (const batch of dataset.batches({ size: 4096, shuffle: true, seed: epoch })) train(toTensors(batch));
   */
  batches(options: BatchOptions & ExecutionOptions = {}): AsyncGenerator<RecordBatch, void, undefined> {
    const { rest, compute } = this.#job("batches", options);
    const settings = batchSettings(rest);
    return (async function* () {
      const { readBatches } = await import("./on-demand.ts");
      yield* readBatches(compute(), settings);
    })();
  }

  /** Writes a folder of Parquet files, in row order unless shuffled. It is whole if, and only if, it has a `_SUCCESS` file. */
  async toParquet(location: string, options: WriteOptions & ExecutionOptions = {}): Promise<Report> {
    const { rest, compute } = this.#job("toParquet", options);
    const settings = writeSettings(rest);
    const { runtime, workflow, input } = compute();
    return writeParquet(runtime, workflow, input, resolveUri(location), settings);
  }

  /**
   * For a Dataset from `Dataset.from`: closes the stream and removes its rows from scratch now, not when the process
   * ends. The Datasets that were made from it end with it. Others hold nothing.
   */
  async dispose(): Promise<void> {
    await this.#dispose?.();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #derived(source: TableSource): Dataset {
    return new Dataset(() => source, this.#transformation && { ...this.#transformation, workflow: undefined });
  }

  #parts(inputSplit: InputSplit): Record<string, Dataset> {
    const input = this.#input();
    return Object.fromEntries(
      splitNames({ inputSplit }).map((name, at) => [name, this.#derived(splitInput(input, inputSplit, at))]),
    );
  }

  #input(): TableSource {
    const input = this.#source();
    const workflow = this.#transformation?.workflow;
    return workflow ? transformedInput(bindInput(workflow, input), input) : input;
  }

  /** What a method that computes the rows works with. Without a workflow, it takes execution options itself. */
  #job(method: string, options: object) {
    const input = this.#source();
    const [execution, rest] = splitExecutionOptions(options);
    if (this.#transformation) refuseExecutionOptions(options, `On a transformed Dataset, ${method}`);
    const { runtime = runtimeFor(execution), workflow } = this.#transformation ?? {};
    const bound = workflow && bindInput(workflow, input);
    const compute = () => {
      this.#transformation?.checkTables?.();
      return { runtime, input, workflow: bound ?? copyWorkflow(input) };
    };
    return { rest, compute };
  }
}
