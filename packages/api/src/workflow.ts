import { type Schema, usageError } from "@millrace/core";
import {
  type CopyOptions,
  type FitOptions,
  type FittedWorkflow,
  fitWorkflow,
  type JobOptions,
  loadRegistry,
  type OutputWay,
  openSavedWorkflow,
  type Plan,
  PROFILE_DETAILS,
  type Report,
  Revisions,
  type Runtime,
  redefine,
  saveWorkflow,
  stageTables,
  UPDATE_PARTS,
  type UpdateOptions,
  type UpdateReport,
  type Vocabulary,
  type WriteOptions,
} from "@millrace/engine";
import {
  droppedInputs,
  type OperatorSpec,
  type PlainRow,
  parseSpec,
  type Registry,
  RowServer,
  type RowTransformer,
  tableUses,
  validate,
  type Without,
  type WorkflowSpec,
} from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import * as z from "zod";
import { Branch } from "./branch.ts";
import { Dataset } from "./dataset.ts";
import { FitFolders } from "./fit-folders.ts";
import { openLocations } from "./open.ts";
import { writeSettings } from "./options/data-options.ts";
import { JobOptionsSchema } from "./options/job-options.ts";
import { type ExecutionOptions, refuseExecutionOptions, runtimeFor } from "./runtime.ts";

export interface WorkflowSteps {
  /** Operators on whole input rows, ahead of the branches. */
  readonly before?: readonly OperatorSpec[];
  readonly branches: readonly Branch[];
  /** Operators on the joined result. */
  readonly after?: readonly OperatorSpec[];
}

export interface EmbeddingSize {
  readonly cardinality: number;
  readonly dimension: number;
}

const FitOptionsSchema = JobOptionsSchema.extend({ profile: z.enum(PROFILE_DETAILS).optional() });
const UpdateOptionsSchema = z.lazy(() => JobOptionsSchema.extend({ only: z.enum(UPDATE_PARTS).optional() }));
const SaveOptions = JobOptionsSchema.pick({ signal: true });
const VocabularyOptions = z.lazy(() => z.strictObject({ limit: z.int().min(0).optional() }));
const Columns = z.lazy(() => z.union([z.string(), z.array(z.string())]));

/** Plain JavaScript would drop options that a method does not have, and the caller would think them applied. */
function refuseOptions([options]: readonly unknown[], method: string): void {
  if (typeof options !== "object" || options === null) return;
  refuseExecutionOptions(options, method);
  if (Object.keys(options).length > 0) throw usageError(`${method} takes no options.`);
}

const openTable = (uri: string) => openLocations(uri, {});

const filesLookedUp = ({ program }: FittedWorkflow) =>
  tableUses(program).flatMap(({ table }) => table.parts.map(({ file }) => file));

function toSpec(steps: Branch | readonly Branch[] | WorkflowSteps): unknown {
  const given = (
    steps instanceof Branch || Array.isArray(steps) ? { branches: [steps].flat() } : steps
  ) as WorkflowSteps;
  const isBuilt = Array.isArray(given?.branches) && given.branches.every((branch) => branch instanceof Branch);
  return isBuilt ? { ...given, branches: Branch.toSpecs(given.branches) } : given;
}

let checkedOperators: Registry | undefined;

/** @internal Makes a new workflow check its steps at once. A command has done so already, and loads fewer operators. */
export function checkStepsWith(registry: Registry): void {
  checkedOperators = registry;
}

/** A graph of operators. Fit it on a dataset, save it, and apply it to others. */
export class Workflow<In extends object = object, Out extends object = PlainRow>
  extends RowServer<In, Out>
  implements AsyncDisposable
{
  readonly #spec: WorkflowSpec;
  readonly #options: ExecutionOptions;
  readonly #runtime: Runtime;
  #without: readonly string[] = [];
  #fitted: FittedWorkflow | undefined;
  #folders = new FitFolders();
  #revisions = new Revisions();
  #outputWay: OutputWay | undefined;

  constructor(steps: Branch | readonly Branch[] | WorkflowSteps, options: ExecutionOptions = {}) {
    super();
    this.#runtime = runtimeFor(options);
    this.#options = { ...options };
    // The operators of plugins are checked once their modules have loaded.
    this.#spec = parseSpec(options.plugins?.length ? undefined : checkedOperators, toSpec(steps));
  }

  /** Makes a workflow from the parsed contents of a YAML or JSON spec. */
  static fromSpec<In extends object = object, Out extends object = PlainRow>(
    spec: WorkflowSpec,
    options?: ExecutionOptions,
  ): Workflow<In, Out> {
    return new Workflow(spec as unknown as WorkflowSteps, options);
  }

  /**
   * Opens a saved workflow. Its tables are read from there when they are needed. `In` and `Out` type its live rows, and
   * `millrace inspect SAVED --types` prints them.
   */
  static async load<In extends object = object, Out extends object = PlainRow>(
    location: string,
    options: ExecutionOptions = {},
  ): Promise<Workflow<In, Out>> {
    const { store, settings } = runtimeFor(options);
    const registry = await loadRegistry(settings.plugins);
    const folder = resolveUri(location);
    const { revision, ...fitted } = await openSavedWorkflow(store, folder, registry, settings.memoryBytes);
    const workflow = Workflow.fromSpec<In, Out>(fitted.definition.spec, options);
    workflow.#fitted = fitted;
    workflow.#revisions.noteLoad(folder, revision);
    workflow.#without = fitted.definition.without ?? [];
    return workflow;
  }

  /** @internal */
  static internalsOf(workflow: Workflow): { fitted: FittedWorkflow; runtime: Runtime } {
    return { fitted: workflow.#requireFit("This"), runtime: workflow.#runtime };
  }

  /** @internal Says how its transform will be written, so that a fit that is refused names a limit for that too. */
  static expectOutput(workflow: Workflow, way: OutputWay): void {
    workflow.#outputWay = way;
  }

  /** @internal Starts on the part of a save that nobody can see, beside other work. `finish` then does as `save` does. */
  static beginSave(
    workflow: Workflow,
    location: string,
    signal?: AbortSignal,
  ): AsyncDisposable & { finish(): Promise<void> } {
    const staging = stageTables(workflow.#runtime, workflow.#requireFit("save"), resolveUri(location), signal);
    return { ...staging, finish: async () => workflow.#save(location, { signal, staged: await staging.staged }) };
  }

  /** @internal Leaves the scratch of its fits for a rerun of the same command, where `dispose` would remove it. */
  static async leaveForRerun(workflow: Workflow): Promise<void> {
    await workflow.#folders.close("release").catch(() => {});
  }

  /** Computes every operator's statistics afresh. If it fails, the workflow stays as it was. */
  async fit(dataset: Dataset, options: FitOptions = {}): Promise<Report> {
    refuseExecutionOptions(options, "fit");
    const checked = validate(FitOptionsSchema, options, "The options of fit");
    const definition = { spec: this.#spec, openTable, ...(this.#without.length > 0 && { without: this.#without }) };
    const { workflow, report, scratch } = await fitWorkflow(
      this.#runtime,
      definition,
      Dataset.inputOf(dataset),
      checked,
      this.#outputWay,
    );
    this.#replaceFit(workflow);
    this.#folders.add(scratch);
    return report;
  }

  /**
   * Adds new data to the statistics, without reading the old. Known values keep their ids, and new ones follow.
   * Files that were already fitted are skipped. If it fails, the workflow stays as it was.
   */
  async update(dataset: Dataset, options: UpdateOptions = {}): Promise<UpdateReport> {
    refuseExecutionOptions(options, "update");
    const checked = validate(UpdateOptionsSchema, options, "The options of update");
    const from = this.#requireFit("update");
    this.#folders.watch(from)();
    const { updateWorkflow } = await import("./on-demand.ts");
    const { workflow, report, scratch } = await updateWorkflow(this.#runtime, from, Dataset.inputOf(dataset), checked);
    if (this.#fitted !== from) {
      await scratch?.remove();
      throw usageError("The workflow changed while it was being updated. Await each fit or update before the next.");
    }
    if (workflow !== from) this.#replaceFit(workflow);
    if (scratch) this.#folders.add(scratch);
    return report;
  }

  /**
   * Writes a folder that can be moved, and loaded anywhere. An earlier workflow there is replaced in one step, or not
   * at all. It is refused if someone else has saved there since this workflow was loaded from there.
   */
  async save(location: string, options: Pick<JobOptions, "signal"> = {}): Promise<void> {
    // Array methods such as map pass an index here.
    const given = typeof options === "object" ? (options ?? {}) : {};
    refuseExecutionOptions(given, "save");
    const { signal } = validate(SaveOptions, given, "The options of save");
    await this.#save(location, { signal });
  }

  async #save(location: string, options: CopyOptions): Promise<void> {
    const fitted = this.#requireFit("save");
    this.#folders.watch(fitted)();
    await saveWorkflow(this.#runtime, fitted, resolveUri(location), { ...options, revisions: this.#revisions });
  }

  /** The transformed rows. Nothing is computed until they are written or read. */
  transform(dataset: Dataset, ...none: never[]): Dataset {
    refuseOptions(none, "transform");
    const workflow = this.#requireFit("transform");
    const checkTables = this.#folders.watch(workflow, filesLookedUp(workflow));
    return Dataset.transformed(dataset, { workflow, runtime: this.#runtime, checkTables });
  }

  /** A workflow with no such inputs, nor the outputs that need them: for data with no label. It shares this one's tables. */
  without<Name extends string>(
    columns: Name | readonly Name[],
    ...none: never[]
  ): Workflow<Without<In, Name>, Without<Out, Name>> {
    if (none.length > 0 || !Columns.safeParse(columns).success)
      throw usageError('without takes one name or one list of names, such as ["label", "weight"].');
    const copy = Workflow.fromSpec<Without<In, Name>, Without<Out, Name>>(this.#spec, this.#options);
    copy.#without = [...new Set([this.#without, columns].flat())];
    copy.#revisions = this.#revisions;
    if (!this.#fitted) return copy;
    copy.#folders = new FitFolders(this.#folders);
    copy.#fitted = redefine(this.#fitted, { without: droppedInputs(this.#fitted.definition, columns) });
    return copy;
  }

  /** The values behind an output's ids, with their counts. `limit` keeps to the first so many. */
  async vocabulary(column: string, options: { readonly limit?: number } = {}): Promise<Vocabulary> {
    const { limit } = validate(VocabularyOptions, options, "The options of vocabulary");
    const fitted = this.#requireFit("vocabulary");
    this.#folders.watch(fitted, filesLookedUp(fitted))();
    const { readVocabulary } = await import("./on-demand.ts");
    return readVocabulary(this.#runtime, fitted, column, limit);
  }

  /** What fitting or, once fitted, transforming this dataset would do. It reads no rows. */
  async explain(dataset: Dataset, ...none: never[]): Promise<Plan> {
    refuseOptions(none, "explain");
    return this.explainWrite(dataset, {});
  }

  /** As `explain`, for a `toParquet` with these options. */
  async explainWrite(dataset: Dataset, options: WriteOptions): Promise<Plan> {
    refuseExecutionOptions(options, "explainWrite");
    const { layout } = writeSettings(options, "explainWrite");
    const workflow = { spec: this.#spec, without: this.#without, openTable, fitted: this.#fitted };
    const { explainWorkflow } = await import("./on-demand.ts");
    return explainWorkflow(this.#runtime, workflow, Dataset.inputOf(dataset), layout);
  }

  get outputSchema(): Schema {
    return this.#requireFit("outputSchema").program.outputSchema;
  }

  /** The size of the embedding table for each output that holds ids. */
  embeddingSizes(): Record<string, EmbeddingSize> {
    return Object.fromEntries(
      this.outputSchema.flatMap(({ name, properties: { embedding_sizes: size } }) =>
        size ? [[name, { ...size }]] : [],
      ),
    );
  }

  /**
   * Removes the scratch files of its fits now, not when the process ends. Its `without` copies and transformed
   * Datasets read those files, and so end with it. A saved workflow, or a copy that is already prepared, does not.
   */
  async dispose(): Promise<void> {
    this.#replaceFit(undefined);
    await this.#folders.close("remove");
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  protected async loadTransformer(): Promise<RowTransformer> {
    const fitted = this.#requireFit("prepare");
    this.#folders.watch(fitted, filesLookedUp(fitted))();
    const { prepareWorkflow } = await import("./on-demand.ts");
    return prepareWorkflow(this.#runtime, fitted);
  }

  #replaceFit(fitted: FittedWorkflow | undefined): void {
    this.#fitted = fitted;
    this.unprepare();
  }

  #requireFit(use: string): FittedWorkflow {
    if (!this.#fitted)
      throw usageError(`${use} needs a fitted workflow. Call await workflow.fit(dataset) first, or use Workflow.load.`);
    return this.#fitted;
  }
}
