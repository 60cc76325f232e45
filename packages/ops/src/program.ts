import { listNames, located, quote, type Schema, suggest, usageError } from "@millrace/core";
import { Graph } from "./graph/graph.ts";
import { commonRows, type FitRows, GraphState } from "./graph/graph-state.ts";
import { type Column, type Request, type StoreRequest, schemaOf, sourcesBehind } from "./graph/nodes.ts";
import type { OperatorSpec, Registry } from "./operator.ts";
import { ColumnSet } from "./spec/selectors.ts";
import { type BranchSpec, parseStep, stepsOf, type WorkflowSpec } from "./spec/spec.ts";
import type { FittedState } from "./statistics/statistic.ts";

/** A workflow as plain data: what is saved, and what workers are sent. */
export interface Definition {
  readonly spec: WorkflowSpec;
  /** The columns that the selectors choose from. */
  readonly input: Schema;
  /** The statistics so far, by request id. */
  readonly fitted: Readonly<Record<string, FittedState>>;
  /** Inputs that were dropped, along with the outputs that need them. */
  readonly without?: readonly string[];
  /** The file names of the plugins that it was fitted with, to tell whoever lacks one. */
  readonly plugins?: readonly string[];
  /** Set for a plain copy of a dataset, which has no operator to read NaN as missing. */
  readonly keepNaN?: boolean;
  /** The columns of each file that an option names, by its path. */
  readonly sides?: Readonly<Record<string, Schema>>;
  /** Identifies the fit, and then each update that gave out new ids: see `lineage.ts` in the engine. */
  readonly lineage?: readonly string[];
  /** Which rows of the dataset at hand the fit saw. It is set for one job, and never saved. */
  readonly fitRows?: readonly FitRows[];
}

/** A definition as a graph of columns. */
export interface Program {
  readonly outputs: readonly Column[];
  readonly outputSchema: Schema;
  readonly requests: ReadonlyMap<string, Request>;
  /** The tables that are still to be made from side files and options. */
  readonly stores: ReadonlyMap<string, StoreRequest>;
  /** Whether any operator asked where its rows stood in the fit's dataset. */
  readonly usesPositions: boolean;
  readonly warnings: readonly string[];
}

/** The selected columns, and those that options may still name. */
interface Flow {
  readonly columns: readonly Column[];
  readonly others: readonly ColumnSet[];
}

class Compiler {
  readonly state: GraphState;
  readonly #registry: Registry;
  readonly #branches: readonly BranchSpec[];
  readonly #flows = new Map<BranchSpec, Flow | "in progress">();

  constructor(registry: Registry, definition: Definition) {
    this.state = new GraphState(definition);
    this.#registry = registry;
    this.#branches = definition.spec.branches;
  }

  /** Steps of `before` or `after`: each acts on the columns that it names, and the rest pass through. */
  wholeRows(start: Flow, steps: readonly OperatorSpec[] | undefined, path: string): Flow {
    return (steps ?? []).reduce((flow, step, at) => this.#apply(flow, step, `${path}[${at}]`), start);
  }

  branch(branch: BranchSpec, input: ColumnSet): Flow {
    const path = `branches[${this.#branches.indexOf(branch)}]`;
    const known = this.#flows.get(branch);
    if (known === "in progress") throw usageError(`${path} reads from itself, directly or through other branches.`);
    if (known) return known;
    this.#flows.set(branch, "in progress");
    const parents = branch.from?.map((name) => this.branch(this.#branchNamed(name, path), input));
    const start = located(path, (): Flow => {
      const available = parents ? sideBySide(parents) : input;
      const columns = branch.columns ? available.select(branch.columns) : available.all;
      return { columns, others: [available, ...(parents?.flatMap(({ others }) => others) ?? [])] };
    });
    const flow = this.wholeRows(start, branch.ops, `${path}.ops`);
    this.#flows.set(branch, flow);
    return flow;
  }

  #branchNamed(name: string, path: string): BranchSpec {
    const [branch, twin] = this.#branches.filter((other) => other.name === name);
    if (twin) throw usageError(`Two branches are named ${quote(name)}.`);
    if (!branch)
      throw usageError(
        `${path}: there is no branch ${quote(name)}. ${suggest(
          name,
          this.#branches.flatMap((other) => other.name ?? []),
        )}`,
      );
    return branch;
  }

  #apply(flow: Flow, step: OperatorSpec, path: string): Flow {
    const { operator, options, columns: selectors } = parseStep(this.#registry, step, path);
    return located(`${operator.name} at ${path}`, () => {
      const current = new ColumnSet(flow.columns);
      const columns = selectors ? current.select(selectors) : flow.columns;
      if (columns.length === 0) return flow;
      const column = (name: string) =>
        ([current, ...flow.others].find((set) => set.find(name)) ?? flow.others[0] ?? current).named(name);
      const planned = operator.plan({
        graph: new Graph(this.state, path, operator.name),
        options,
        columns,
        column,
        keepsInput: path.startsWith("before") && !selectors,
        plugins: this.#registry.plugins,
      });
      const { columns: outputs, carry } = "columns" in planned ? planned : { columns: planned, carry: undefined };
      if (!("columns" in planned))
        return { columns: selectors ? replace(flow.columns, columns, outputs) : outputs, others: flow.others };
      if (!carry) return { columns: outputs, others: [] };
      const rows = commonRows(flow.columns);
      const others = flow.others.map(
        ({ all }) => new ColumnSet(all.filter(({ slot }) => slot.rows === rows).map(carry)),
      );
      return { columns: selectors ? replace(flow.columns.map(carry), columns, outputs) : outputs, others };
    });
  }
}

/** Puts outputs where the selected columns of the same name stood, and new ones at the end. */
function replace(all: readonly Column[], selected: readonly Column[], outputs: readonly Column[]): Column[] {
  const used = new Set(selected.map(({ name }) => name));
  const results = new ColumnSet(outputs);
  const kept = all.flatMap((column) => (used.has(column.name) ? (results.find(column.name) ?? []) : column));
  return ungrouped([...kept, ...outputs.filter(({ name }) => !used.has(name))]);
}

const ungrouped = (columns: readonly Column[]): Column[] => columns.map((column) => ({ ...column, places: undefined }));

function sideBySide(flows: readonly Flow[]): ColumnSet {
  const columns = flows.flatMap((flow) => flow.columns);
  if (columns.length === 0) throw usageError("There is no column left to output.");
  commonRows(columns);
  return new ColumnSet(flows.length > 1 ? ungrouped(columns) : columns);
}

/** Any module that has the operators will do. The names that were saved serve only to say what is missing. */
function requirePlugins({ operators }: Registry, { spec, plugins = [] }: Definition): void {
  const lacking = plugins.length > 0 && stepsOf(spec).find(({ op }) => !operators.has(op));
  if (lacking)
    throw usageError(
      `The workflow needs the plugin ${plugins.join(" or ")}, for ${quote(lacking.op)}. Give it with --plugin or the plugins option, to workers too.`,
    );
}

/** Plans every operator against the input's schema and the statistics so far. It reads no data. */
export function compile(registry: Registry, definition: Definition): Program {
  requirePlugins(registry, definition);
  const { spec, without = [] } = definition;
  const compiler = new Compiler(registry, definition);
  const sources = definition.input.map((column) => compiler.state.source(column));
  const input = new ColumnSet(compiler.wholeRows({ columns: sources, others: [] }, spec.before, "before").columns);
  const flows = spec.branches
    .map((branch) => compiler.branch(branch, input))
    .filter((_, at) => spec.branches[at].output !== false);
  const joined = compiler.wholeRows(
    { columns: sideBySide(flows).all, others: flows.flatMap(({ others }) => others) },
    spec.after,
    "after",
  );
  const needsDropped = ({ slot }: Column) =>
    without.length > 0 && sourcesBehind([slot]).some(({ name }) => without.includes(name));
  const kept = joined.columns.filter((column) => !needsDropped(column));
  if (kept.length === 0 && joined.columns.length > 0) {
    throw usageError(
      `There is no column left to output without ${listNames(without)}. Each is computed from it, or has its rows ` +
        "chosen or ordered by it, as in a Filter, Dropna or Sort. Fit a workflow that does not read it.",
    );
  }
  const outputs = sideBySide([{ columns: kept, others: [] }]).all;
  return {
    outputs,
    outputSchema: outputs.map(schemaOf),
    requests: compiler.state.requests,
    stores: compiler.state.stores,
    usesPositions: compiler.state.usesPositions,
    warnings: [...compiler.state.warnings],
  };
}
