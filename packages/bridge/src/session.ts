import {
  type BatchOptions,
  Dataset,
  type ExecutionOptions,
  type FitOptions,
  type JobOptions,
  type OpenOptions,
  type Selector,
  type SplitOptions,
  type UpdateOptions,
  Workflow,
  type WorkflowSpec,
  type WriteOptions,
} from "@millrace/api";
import { fingerprint, MEMORY_FLOOR, resolveSettings } from "@millrace/engine";
import { idOriginOf } from "@millrace/ops";
import { type BranchGraph, stepsFrom } from "./branches.ts";
import { PulledStream } from "./pulled-stream.ts";

/** The client numbers the objects that it asks for, so it can release one even if it never saw the reply. */
type Id = number;

/**
 * What the client can ask for: each public method is a request, and passes it on to the API. Those that make an object
 * take its number first. Those that open something in storage answer with a fingerprint of what they found, so that a
 * second process can tell whether it has opened the same.
 */
export class Session {
  /** The signal and progress of the request in hand. */
  job: JobOptions = {};
  readonly #objects = new Map<Id, Dataset | Workflow | PulledStream>();
  #sharers = 1;

  /** Says that this many processes run the same job side by side, so each takes its part of the memory and threads. */
  share(count: number) {
    this.#sharers = count;
  }

  async release(ids: readonly Id[] = [...this.#objects.keys()].reverse()) {
    for (const id of ids) {
      const object = this.#objects.get(id);
      this.#objects.delete(id);
      if (object instanceof Workflow || object instanceof PulledStream) await object[Symbol.asyncDispose]();
    }
  }

  async open(id: Id, locations: string | string[], options: OpenOptions) {
    const dataset = await Dataset.open(locations, options);
    this.#objects.set(id, dataset);
    return fingerprint(Dataset.inputOf(dataset).identity);
  }

  filter(id: Id, of: Id, condition: string) {
    this.#objects.set(id, this.#dataset(of).filter(condition));
  }

  select(id: Id, of: Id, selectors: Selector[]) {
    this.#objects.set(id, this.#dataset(of).select(...selectors));
  }

  split(id: Id, of: Id, options: SplitOptions<string>, part: string) {
    this.#objects.set(id, this.#dataset(of).split(options)[part]);
  }

  transform(id: Id, workflow: Id, dataset: Id) {
    this.#objects.set(id, this.#workflow(workflow).transform(this.#dataset(dataset)));
  }

  describeDataset(of: Id) {
    const { schema, tableVersion = null } = this.#dataset(of);
    return { schema, tableVersion };
  }

  count(of: Id, options: ExecutionOptions) {
    return this.#withWarnings(of, this.#dataset(of).count({ ...options, ...this.job }));
  }

  head(of: Id, rows: number, options: ExecutionOptions) {
    return this.#withWarnings(of, this.#dataset(of).head(rows, { ...options, ...this.job }));
  }

  toParquet(of: Id, location: string, options: WriteOptions & ExecutionOptions) {
    return this.#dataset(of).toParquet(location, { ...options, ...this.job });
  }

  stream(id: Id, of: Id, options: BatchOptions & ExecutionOptions, hasWorkflow: boolean) {
    this.#objects.set(id, new PulledStream(this.#dataset(of), hasWorkflow ? options : this.#shared(options)));
  }

  next(stream: Id) {
    return (this.#objects.get(stream) as PulledStream).next(this.job);
  }

  async readSpec(location: string, options: ExecutionOptions) {
    return (await import("@millrace/cli/workflow")).readSpec(location, options);
  }

  fromSpec(id: Id, spec: WorkflowSpec, options: ExecutionOptions) {
    this.#objects.set(id, Workflow.fromSpec(spec, this.#shared(options)));
  }

  fromBranches(id: Id, graph: BranchGraph, options: ExecutionOptions) {
    this.#objects.set(id, new Workflow(stepsFrom(graph), this.#shared(options)));
  }

  async load(id: Id, location: string, options: ExecutionOptions) {
    const workflow = await Workflow.load(location, this.#shared(options));
    this.#objects.set(id, workflow);
    return fingerprint(Workflow.internalsOf(workflow).fitted.definition);
  }

  without(id: Id, of: Id, columns: string | string[]) {
    this.#objects.set(id, this.#workflow(of).without(columns));
  }

  /** Fits a copy, so that an interrupted client cannot be wrong about which fit it holds. */
  fit(id: Id, of: Id, dataset: Id, options: FitOptions) {
    this.without(id, of, []);
    return this.#workflow(id).fit(this.#dataset(dataset), { ...options, ...this.job });
  }

  update(id: Id, of: Id, dataset: Id, options: UpdateOptions) {
    this.without(id, of, []);
    return this.#workflow(id).update(this.#dataset(dataset), { ...options, ...this.job });
  }

  save(of: Id, location: string) {
    return this.#workflow(of).save(location, { signal: this.job.signal });
  }

  describeWorkflow(of: Id) {
    const workflow = this.#workflow(of);
    const { outputSchema } = workflow;
    const { definition, program } = Workflow.internalsOf(workflow).fitted;
    const inputs = definition.input.map(({ name, type }) => ({ name, type }));
    const rowsMadeBy = program.outputs[0].slot.rows.madeBy;
    return { inputs, outputSchema, embeddingSizes: workflow.embeddingSizes(), rowsMadeBy };
  }

  vocabulary(of: Id, column: string, options: { limit?: number }) {
    return this.#workflow(of).vocabulary(column, options);
  }

  /** The type of the values behind an output's ids. Encoded keys, such as tuples, have none. */
  keyType(of: Id, column: string) {
    const output = Workflow.internalsOf(this.#workflow(of)).fitted.program.outputs.find(({ name }) => name === column);
    const origin = output && idOriginOf(output.slot);
    return origin?.decodeKey ? undefined : origin?.vocabulary.result?.table?.fields[0].type;
  }

  explain(of: Id, dataset: Id, options: WriteOptions) {
    return this.#workflow(of).explainWrite(this.#dataset(dataset), options);
  }

  prepare(of: Id) {
    return this.#workflow(of).prepare();
  }

  async transformRow(of: Id, row: object) {
    await this.prepare(of);
    return this.#workflow(of).transformRow(row);
  }

  async transformRows(of: Id, rows: object[]) {
    await this.prepare(of);
    return this.#workflow(of).transformRows(rows);
  }

  async inverse(of: Id, column: string, value: unknown) {
    await this.prepare(of);
    return this.#workflow(of).inverse(column, value);
  }

  /** For the methods that give no report. The warnings are read last, since parsing text adds to them. */
  async #withWarnings<Result>(of: Id, result: Promise<Result>) {
    return { result: await result, warnings: Dataset.inputOf(this.#dataset(of)).warnings };
  }

  #dataset(id: Id): Dataset {
    return this.#objects.get(id) as Dataset;
  }

  #workflow(id: Id): Workflow {
    return this.#objects.get(id) as Workflow;
  }

  #shared<Options extends ExecutionOptions>(options: Options): Options {
    if (this.#sharers === 1) return options;
    const { memoryBytes, threads } = resolveSettings({ memory: options.memory, threads: options.threads });
    const memory = Math.max(MEMORY_FLOOR, Math.floor(memoryBytes / this.#sharers));
    return { ...options, memory, threads: Math.ceil(threads / this.#sharers) };
  }
}
