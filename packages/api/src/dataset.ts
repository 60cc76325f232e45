import { type Schema, usageError } from "@millrace/core";
import {
  bindInput,
  copyWorkflow,
  type Input,
  type LoadedWorkflow,
  type Report,
  type Runtime,
  transformedInput,
  type WriteOptions,
  writeParquet,
} from "@millrace/engine";
import { COMPRESSIONS } from "@millrace/formats";
import { validate } from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import * as z from "zod";
import { callback, JobOptionsSchema } from "./job-options.ts";
import { type OpenOptions, openLocations } from "./open.ts";
import { type ExecutionOptions, refuseExecutionOptions, runtimeFor, splitExecutionOptions } from "./runtime.ts";

const WriteOptionsSchema = JobOptionsSchema.extend({
  overwrite: z.boolean().optional(),
  compression: z.enum(COMPRESSIONS).optional(),
  beforePublish: callback<WriteOptions["beforePublish"]>().optional(),
});

interface Transformation {
  readonly workflow: LoadedWorkflow;
  readonly runtime: Runtime;
}

/** A table in storage, or a workflow's output that is yet to be computed. Opening one reads only metadata. */
export class Dataset {
  readonly #source: () => Input;
  readonly #transformation: Transformation | undefined;

  private constructor(source: () => Input, transformation?: Transformation) {
    this.#source = source;
    this.#transformation = transformation;
  }

  /** Opens files, folders, globs or URIs as one table. */
  static async open(locations: string | readonly string[], options: OpenOptions = {}): Promise<Dataset> {
    const input = await openLocations(locations, options);
    return new Dataset(() => input);
  }

  /** @internal */
  static inputOf(dataset: Dataset): Input {
    if (!(dataset instanceof Dataset))
      throw usageError("A Dataset is needed here. Make one with await Dataset.open(path).");
    const input = dataset.#source();
    return dataset.#transformation
      ? transformedInput(bindInput(dataset.#transformation.workflow, input), input)
      : input;
  }

  /** @internal */
  static transformed(dataset: Dataset, transformation: Transformation): Dataset {
    const source = () => {
      const input = Dataset.inputOf(dataset);
      return input.readAs?.(transformation.workflow.definition.input) ?? input;
    };
    return new Dataset(source, transformation);
  }

  get schema(): Schema {
    return Dataset.inputOf(this).schema;
  }

  /** Writes a folder of Parquet files, in row order. It is whole if, and only if, it has a `_SUCCESS` file. */
  async toParquet(location: string, options: WriteOptions & ExecutionOptions = {}): Promise<Report> {
    const { runtime, workflow, input, rest } = await this.#job("toParquet", options);
    return writeParquet(
      runtime,
      workflow,
      input,
      resolveUri(location),
      validate(WriteOptionsSchema, rest, "The options of toParquet"),
    );
  }

  /** What a method that computes the rows works with. Without a workflow, it takes execution options itself. */
  async #job<Options extends object>(method: string, options: Options) {
    const input = this.#source();
    const [execution, rest] = splitExecutionOptions(options);
    if (!this.#transformation)
      return { input, rest, runtime: runtimeFor(execution), workflow: await copyWorkflow(input) };
    refuseExecutionOptions(options, `On a transformed Dataset, ${method}`);
    return {
      input,
      rest,
      runtime: this.#transformation.runtime,
      workflow: bindInput(this.#transformation.workflow, input),
    };
  }
}
