import { type DataType, listNames, located, messageOf, quote, type Schema, suggest, usageError } from "@millrace/core";
import { adapted } from "./binding/adapt.ts";
import { type InputColumn, unbound } from "./binding/input-column.ts";
import { checkExpression, columnFinder, keepRowsWhere, planExpression } from "./expressions/index.ts";
import { withFittedType } from "./graph/fitted-type.ts";
import { Graph } from "./graph/graph.ts";
import { commonRows, type FitRows, GraphState } from "./graph/graph-state.ts";
import { positionsOfKept } from "./graph/kept-positions.ts";
import {
  allNodesBehind,
  type Column,
  type Request,
  readsNeighbours,
  type Slot,
  type StoreRequest,
  schemaOf,
  sourcesBehind,
} from "./graph/nodes.ts";
import { type RowRange, withinRanges } from "./graph/row-ranges.ts";
import type { FittedState } from "./graph/statistic.ts";
import { countOfFrames } from "./operators/relational/frame-aggregates.ts";
import { identitiesIn, type OperatorSpec, type PluginIdentity, type Registry } from "./spec/operator.ts";
import { ColumnSet } from "./spec/selectors.ts";
import { type BranchSpec, parseStep, stepsOf, type WorkflowSpec } from "./spec/spec.ts";

/** A workflow as plain data: what is saved, and what workers are sent. */
export interface Definition {
  readonly spec: WorkflowSpec;
  /** The columns that the selectors choose from. */
  readonly input: readonly InputColumn[];
  /** The statistics so far, by request id. */
  readonly fitted: Readonly<Record<string, FittedState>>;
  /** Inputs that were dropped, along with the outputs that need them. */
  readonly without?: readonly string[];
  /** The plugins that it was fitted with and that declare themselves. It runs only with these versions. */
  readonly declaredPlugins?: readonly PluginIdentity[];
  /** The file names of the others, to tell whoever lacks one. */
  readonly plugins?: readonly string[];
  /** Set for a plain copy of a dataset, which has no operator to read NaN as missing. */
  readonly keepNaN?: boolean;
  /** The columns of each file that an option names, by its path. */
  readonly sides?: Readonly<Record<string, Schema>>;
  /** Set for a workflow from format 1, in which `{ type: numeric }` did not select decimals. */
  readonly numericOmitsDecimals?: boolean;
  /** Identifies the fit, and then each update that gave out new ids: see `lineage.ts` in the engine. */
  readonly lineage?: readonly string[];
  /** Which rows of the dataset at hand the fit saw. It is set for one job, and never saved. */
  readonly fitRows?: readonly FitRows[];
  /** A condition on the input's columns. Only the outputs of its rows are kept. It is set for one job, and never saved. */
  readonly keepWhere?: string;
  /** Set if the rows of `keepWhere` are exactly those that the fit saw from this place on. */
  readonly keptFitStart?: number;
  /** As `keepWhere`, for ranges of the input's rows, by their places. */
  readonly keepRows?: readonly RowRange[];
}

/** A definition as a graph of columns. */
export interface Program {
  /** The input's columns as operators see them. */
  readonly inputs: readonly Column[];
  readonly outputs: readonly Column[];
  readonly outputSchema: Schema;
  readonly requests: ReadonlyMap<string, Request>;
  /** The statistics that the definition lacks, but that follow from interim ones which it has. */
  readonly derived: ReadonlyMap<string, FittedState>;
  /** The tables that are still to be made from side files and options. */
  readonly stores: ReadonlyMap<string, StoreRequest>;
  /** Whether any operator asked where its rows stood in the fit's dataset. */
  readonly usesPositions: boolean;
  /** Whether `keepWhere` and `keepRows` apply. They cannot where an output row stands for several of the input's. */
  readonly keepsWhere: boolean;
  readonly warnings: readonly string[];
  /** The number of steps and sources in the graph, whether or not an output needs them. */
  readonly nodeCount: number;
}

export const outputSlots = ({ outputs }: Pick<Program, "outputs">): Slot[] => outputs.map(({ slot }) => slot);

/** Whether some output depends on rows other than its own, as a window's does. With "steps", only neighbours count. */
export const looksAcrossRows = (program: Program, only?: "steps"): boolean =>
  allNodesBehind(outputSlots(program)).some(
    (node) => readsNeighbours(node) || (!only && (node.kind === "step" ? node.window : node.made)),
  );

/** The selected columns, and those that options may still name. */
interface Flow {
  readonly columns: readonly Column[];
  readonly others: readonly ColumnSet[];
}

/** For each step, the types of its flow's columns by name: the selected ones first, and then each set of others. */
type FlowTypes = Map<string, readonly ReadonlyMap<string, DataType>[]>;

/** The name under which `keepWhere` is carried. */
const KEEP = "\0keep";

class Compiler {
  readonly state: GraphState;
  readonly #registry: Registry;
  readonly #branches: readonly BranchSpec[];
  /** The positions of the branches that have each name. */
  readonly #named = new Map<string, number[]>();
  /** By the branch's position. */
  readonly #flows = new Map<number, Flow | "in progress">();
  /** By the positions of the branches that are read, since thousands may read the same wide one. */
  readonly #joined = new Map<string, readonly ColumnSet[]>();

  /** For the steps that no operator makes. */
  readonly #graph: Graph;
  readonly #fitted: FlowTypes | undefined;
  readonly #noted: FlowTypes | undefined;

  /** Given the `fitted` types, it marks each column with its own. It adds those that it finds to `noted`. */
  constructor(
    registry: Registry,
    definition: Definition,
    { fitted, noted }: { fitted?: FlowTypes; noted?: FlowTypes },
  ) {
    this.state = new GraphState(definition);
    this.#graph = new Graph(this.state, "input", "Reading");
    this.#fitted = fitted;
    this.#noted = noted;
    this.#registry = registry;
    this.#branches = definition.spec.branches;
    for (const [at, { name }] of this.#branches.entries())
      if (name !== undefined) this.#named.set(name, [...(this.#named.get(name) ?? []), at]);
  }

  sources(input: readonly InputColumn[]): Column[] {
    const sources = input.map((column) => this.state.source(column));
    return input.map(({ binding }, at) => (binding ? adapted(this.#graph, sources[at], binding) : sources[at]));
  }

  setOf(columns: readonly Column[]): ColumnSet {
    return new ColumnSet(columns, this.#graph);
  }

  /** If only some rows are kept, a set of one column that says which, for the steps that change the rows to carry along. */
  conditionOn(sources: readonly Column[], { keepWhere, keepRows, keptFitStart }: Definition): ColumnSet[] {
    const input = this.setOf(sources);
    const finder = columnFinder({ columns: sources, column: (name) => input.named(name) });
    const schema = { name: KEEP, tags: [], properties: {} };
    const planned = (text: string) => planExpression(this.#graph, checkExpression(text, finder), sources[0], schema);
    const test = keepWhere === undefined ? undefined : planned(keepWhere);
    if (keptFitStart !== undefined) {
      const marks = planned(`CASE WHEN (${keepWhere}\n) THEN TRUE END`);
      const positions = positionsOfKept(this.#graph, marks, keptFitStart, countOfFrames);
      this.state.placeInput = () => positions;
    }
    const condition = keepRows ? withinRanges(this.#graph, keepRows, KEEP, test) : test;
    return condition ? [this.setOf([condition])] : [];
  }

  /** The rows for which the carried condition is true. Undefined if it was not carried this far. */
  whereKept({ columns, others }: Flow): Column[] | undefined {
    const rows = commonRows(columns);
    const test = others.map((set) => set.find(KEEP)).find((column) => column?.slot.rows === rows);
    return test && columns.map(keepRowsWhere(this.#graph, test));
  }

  /** Steps of `before` or `after`: each acts on the columns that it names, and the rest pass through. */
  wholeRows(start: Flow, steps: readonly OperatorSpec[] | undefined, path: string): Flow {
    return (steps ?? []).reduce(
      (flow, step, at) => this.#typed(this.#apply(flow, step, `${path}[${at}]`), flow, `${path}[${at}]`),
      start,
    );
  }

  branch(position: number, input: readonly ColumnSet[]): Flow {
    const branch = this.#branches[position];
    const path = `branches[${position}]`;
    const known = this.#flows.get(position);
    if (known === "in progress") throw usageError(`${path} reads from itself, directly or through other branches.`);
    if (known) return known;
    this.#flows.set(position, "in progress");
    const from = branch.from?.map((name) => this.#positionOf(name, path));
    const parents = from?.map((parent) => this.branch(parent, input));
    const taken = parents ? undefined : () => this.#selectedByOthers(position, input[0]);
    const start = located(path, (): Flow => {
      const others = parents ? this.#setsOf(String(from), parents) : input;
      return { columns: branch.columns ? others[0].select(branch.columns, taken) : others[0].all, others };
    });
    const flow = this.wholeRows(start, branch.ops, `${path}.ops`);
    this.#flows.set(position, flow);
    return flow;
  }

  #selectedByOthers(position: number, input: ColumnSet): Column[] {
    return this.#branches.flatMap(({ from, columns }, at) =>
      from || !columns || at === position ? [] : located(`branches[${at}]`, () => input.select(columns)),
    );
  }

  /** The parents' columns side by side, and then those that their options could name. */
  #setsOf(key: string, parents: readonly Flow[]): readonly ColumnSet[] {
    if (!this.#joined.has(key)) this.#joined.set(key, [this.setOf(sideBySide(parents)), ...othersOf(parents)]);
    return this.#joined.get(key)!;
  }

  #typed(flow: Flow, before: Flow, path: string): Flow {
    const { columns, others } = flow;
    // The others are new columns only after a step that changed the rows.
    const carried = others === before.others ? [] : others.map(({ all }) => all);
    this.#noted?.set(path, [columns, ...carried].map(typesOf));
    const types = this.#fitted?.get(path);
    if (!types) return flow;
    const marked = (some: readonly Column[], at: number) =>
      some.map((column) => withFittedType(column, types[at]?.get(column.name)));
    return {
      columns: marked(columns, 0),
      others: others.map((set, at) => (at + 1 < types.length ? this.setOf(marked(set.all, at + 1)) : set)),
    };
  }

  #positionOf(name: string, path: string): number {
    const positions = this.#named.get(name);
    if (!positions)
      throw usageError(`${path}: there is no branch ${quote(name)}. ${suggest(name, [...this.#named.keys()])}`);
    if (positions.length > 1) throw usageError(`Two branches are named ${quote(name)}.`);
    return positions[0];
  }

  #apply(flow: Flow, step: OperatorSpec, path: string): Flow {
    const { operator, options, columns: selectors } = parseStep(this.#registry, step, path);
    return located(`${operator.name} at ${path}`, () => {
      const current = this.setOf(flow.columns);
      const columns = selectors ? current.select(selectors) : flow.columns;
      if (columns.length === 0) return flow;
      const column = (name: string) =>
        ([current, ...flow.others].find((set) => set.find(name)) ?? flow.others[0] ?? current).named(name);
      const planned = plannedOrConflict(columns, () =>
        operator.plan({
          graph: new Graph(this.state, path, operator.name, this.#registry.fromPlugins?.has(operator)),
          options,
          columns,
          column,
          keepsInput: path.startsWith("before") && !selectors,
          plugins: this.#registry.plugins,
        }),
      );
      const { columns: outputs, carry } = "columns" in planned ? planned : { columns: planned, carry: undefined };
      if (!("columns" in planned))
        return { columns: selectors ? replace(flow.columns, columns, outputs) : outputs, others: flow.others };
      if (!carry) return { columns: outputs, others: [] };
      const rows = commonRows(flow.columns);
      const others = flow.others.map(({ all }) => this.setOf(all.filter(({ slot }) => slot.rows === rows).map(carry)));
      return { columns: selectors ? replace(flow.columns.map(carry), columns, outputs) : outputs, others };
    });
  }
}

/** An operator may refuse a column for a type that only some of its files have, and then that is the fault to name. */
function plannedOrConflict<Planned>(columns: readonly (Column & InputColumn)[], plan: () => Planned): Planned {
  try {
    return plan();
  } catch (error) {
    const conflicted = columns.find(({ conflict, name }) => conflict && messageOf(error).includes(quote(name)));
    throw conflicted ? usageError(conflicted.conflict!) : error;
  }
}

/** Each set once: most flows have the same ones, and a step that changes the rows carries over every column of each. */
const othersOf = (flows: readonly Flow[]): ColumnSet[] => [...new Set(flows.flatMap(({ others }) => others))];

const typesOf = (columns: readonly Column[]) => new Map(columns.map(({ name, type }) => [name, type]));

/** Puts outputs where the selected columns of the same name stood, and new ones at the end. */
function replace(all: readonly Column[], selected: readonly Column[], outputs: readonly Column[]): Column[] {
  const present = new Set(all.map(({ name }) => name));
  // A field of a struct may be selected, and yet stand nowhere.
  const used = new Set(selected.map(({ name }) => name).filter((name) => present.has(name)));
  const results = new ColumnSet(outputs);
  const kept = all.flatMap((column) => (used.has(column.name) ? (results.find(column.name) ?? []) : column));
  return ungrouped([...kept, ...outputs.filter(({ name }) => !used.has(name))]);
}

const ungrouped = (columns: readonly Column[]): Column[] => columns.map((column) => ({ ...column, places: undefined }));

function sideBySide(flows: readonly Flow[]): readonly Column[] {
  const columns = flows.flatMap((flow) => flow.columns);
  if (columns.length === 0) throw usageError("There is no column left to output.");
  commonRows(columns);
  return new ColumnSet(flows.length > 1 ? ungrouped(columns) : columns).all;
}

function requireDeclaredPlugins({ plugins }: Registry, { declaredPlugins = [] }: Definition): void {
  const loaded = plugins.flatMap(identitiesIn);
  for (const { name, version } of declaredPlugins) {
    const versions = loaded.filter((plugin) => plugin.name === name).map((plugin) => plugin.version);
    if (versions.includes(version)) continue;
    const remedy =
      versions.length > 0
        ? `, but was given version ${versions.join(" and ")}. Give it that version, to workers too, or fit it again.`
        : ". Give it with --plugin or the plugins option, to workers too.";
    throw usageError(`The workflow needs version ${version} of the plugin ${quote(name)}${remedy}`);
  }
}

/** For the others, any module that has the operators will do. The names that were saved serve only to say what is missing. */
function requirePlugins({ operators }: Registry, { spec, plugins = [] }: Definition): void {
  const lacking = plugins.length > 0 && stepsOf(spec).find(({ op }) => !operators.has(op));
  if (lacking)
    throw usageError(
      `The workflow needs the plugin ${plugins.join(" or ")}, for ${quote(lacking.op)}. Give it with --plugin or the plugins option, to workers too.`,
    );
}

/** Where later data has other types than the fit's, planning with those too tells each operator what they were. */
function fittedFlowTypes(registry: Registry, definition: Definition): FlowTypes | undefined {
  if (!definition.input.some(({ binding }) => binding?.fittedType)) return undefined;
  const asFitted = { ...definition, input: unbound(definition.input) };
  const noted: FlowTypes = new Map();
  plan(new Compiler(registry, asFitted, { noted }), asFitted);
  return noted;
}

/** Plans every operator against the input's schema and the statistics so far. It reads no data. */
export function compile(registry: Registry, definition: Definition): Program {
  requireDeclaredPlugins(registry, definition);
  requirePlugins(registry, definition);
  return plan(new Compiler(registry, definition, { fitted: fittedFlowTypes(registry, definition) }), definition);
}

function plan(compiler: Compiler, definition: Definition): Program {
  const { spec, without = [] } = definition;
  const sources = compiler.sources(definition.input);
  const condition = compiler.conditionOn(sources, definition);
  const before = compiler.wholeRows({ columns: sources, others: condition }, spec.before, "before");
  const input = [compiler.setOf(before.columns), ...before.others];
  const flows = spec.branches
    .map((_, at) => compiler.branch(at, input))
    .filter((_, at) => spec.branches[at].output !== false);
  const joined = compiler.wholeRows({ columns: sideBySide(flows), others: othersOf(flows) }, spec.after, "after");
  const dropped = new Set(without);
  const needsDropped = ({ slot }: Column) =>
    dropped.size > 0 && sourcesBehind([slot]).some(({ name }) => dropped.has(name));
  const kept = joined.columns.filter((column) => !needsDropped(column));
  if (kept.length === 0 && joined.columns.length > 0) {
    throw usageError(
      `There is no column left to output without ${listNames(without)}. Each is computed from it, or has its rows ` +
        "chosen or ordered by it, as in a Filter, Dropna or Sort. Fit a workflow that does not read it.",
    );
  }
  const all = sideBySide([{ columns: kept, others: [] }]);
  const chosen = condition.length === 0 ? undefined : compiler.whereKept({ ...joined, columns: all });
  const outputs = chosen ?? all;
  return {
    inputs: sources,
    outputs,
    outputSchema: outputs.map(schemaOf),
    requests: compiler.state.requests,
    derived: compiler.state.derived,
    stores: compiler.state.stores,
    usesPositions: compiler.state.usesPositions,
    keepsWhere: chosen !== undefined,
    warnings: [...compiler.state.warnings],
    nodeCount: compiler.state.nextNode,
  };
}
