import {
  type ColumnSchema,
  type DataType,
  dataError,
  elementType,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  listNames,
  MillraceError,
  quote,
  type Scope,
  usageError,
  type Vector,
  withElementType,
} from "@millrace/core";
import { caster, type ElementFunction, mapElements, take } from "@millrace/kernels";
import type { FittedState, KeyedState, KeyedStatistic, Statistic, SummaryState } from "../statistics/statistic.ts";
import type { Column, Match, Request, RowSet, Slot, SourceNode, StepFunction, StepNode } from "./nodes.ts";

/** A statistic's result, which exists once the pass that computes it has run. */
export interface Fitted<Result> {
  readonly result: Result | undefined;
  readonly pass: number;
}

/** What the graphs of all the operators in one workflow share. */
export class GraphState {
  readonly fitted: ReadonlyMap<string, FittedState>;
  readonly requests = new Map<string, Request>();
  readonly warnings = new Set<string>();
  readonly inputRows: RowSet = { madeBy: "the input" };
  nextNode = 0;

  constructor(fitted: Readonly<Record<string, FittedState>>) {
    this.fitted = new Map(Object.entries(fitted));
  }

  source(schema: ColumnSchema): Column {
    const node: SourceNode = {
      kind: "source",
      id: this.nextNode++,
      name: schema.name,
      inputs: [],
      outputs: [],
      waits: 0,
    };
    node.outputs.push({ node, type: schema.type, rows: this.inputRows });
    return { ...schema, slot: node.outputs[0] };
  }
}

interface StepOptions {
  /** The statistics that the function reads. It is not called until they are fitted. */
  readonly needs?: readonly Fitted<unknown>[];
  readonly kernel?: StepNode["kernel"];
}

const latest = (passes: readonly number[]): number => passes.reduce((a, b) => Math.max(a, b), 0);

/**
 * What an operator plans with: it adds steps and asks for statistics. The graph is built again after each pass
 * of a fit, and on every worker, so planning must depend on nothing but its arguments.
 */
export class Graph {
  readonly #state: GraphState;
  readonly #path: string;
  readonly #operator: string;

  constructor(state: GraphState, path: string, operator: string) {
    this.#state = state;
    this.#path = path;
    this.#operator = operator;
  }

  warn(message: string): void {
    this.#state.warnings.add(`${this.#operator}: ${message}`);
  }

  /** Asks for a small statistic. `name` tells it from this operator's others. */
  summarise<State, Result>(
    name: string,
    columns: readonly Column[],
    statistic: Statistic<State, Result>,
  ): Fitted<Result> {
    return this.#request(name, columns, { kind: "summary", statistic }, (saved) =>
      statistic.finish(statistic.load((saved as SummaryState).summary)),
    );
  }

  /** Asks for counts, and perhaps measures, by key. */
  countKeys(name: string, columns: readonly Column[], statistic: KeyedStatistic): Fitted<KeyedState> {
    return this.#request(name, columns, { kind: "keyed", statistic }, (saved) => saved as KeyedState);
  }

  /** A step that sees whole rows of several columns, and gives as many rows back. */
  mapRows(
    columns: readonly Column[],
    outputs: readonly ColumnSchema[],
    run: StepFunction,
    { needs, kernel }: StepOptions = {},
  ): Column[] {
    const slots = this.#step(
      columns,
      outputs.map(({ type }) => type),
      { bind: () => run, kernel },
      needs,
    );
    return outputs.map((schema, at) => ({ ...schema, slot: slots[at] }));
  }

  /** A step on each scalar or list element by itself, which gives values of `type`. A dictionary is mapped once. */
  mapElements(
    column: Column,
    type: DataType,
    apply: (scope: Scope, values: FlatVector) => FlatVector,
    options?: StepOptions,
  ): Column {
    const each: ElementFunction = (scope, values) => [apply(scope, values)];
    const output = { ...column, type: withElementType(column.type, type) };
    return this.mapRows([column], [output], (scope, [vector]) => mapElements(scope, vector, each), options)[0];
  }

  /** Converts a column's scalars or elements. A value that does not fit is an error. */
  cast(column: Column, type: DataType): Column {
    if (elementType(column.type) === type) return column;
    const output = { ...column, type: withElementType(column.type, type) };
    const convert = caster(output.type);
    return this.mapRows([column], [output], (scope, [vector]) => [convert(scope, vector)])[0];
  }

  /** Looks each scalar or list element up in a fitted table, however large, and makes outputs of the matches. */
  lookUp(
    column: Column,
    table: Fitted<Pick<KeyedState, "table">>,
    options: StepOptions & { readonly values?: readonly string[]; readonly types: readonly DataType[] },
    apply: (scope: Scope, keys: FlatVector, match: Match) => readonly FlatVector[],
  ): Column[] {
    const { values = [], types, needs = [] } = options;
    const step: Pick<StepNode, "bind" | "lookup"> = {
      lookup: table.result?.table && { table: table.result.table, values },
      bind(find) {
        const each: ElementFunction = (scope, keys) => apply(scope, keys, find(scope, keys));
        return (scope, [vector]) => mapElements(scope, vector, each);
      },
    };
    const slots = this.#step(
      [column],
      types.map((type) => withElementType(column.type, type)),
      step,
      [table, ...needs],
    );
    return slots.map((slot) => ({ ...column, type: slot.type, slot }));
  }

  /** Drops or repeats rows: `choose` lists those to keep. Returns the function that carries a column over. */
  chooseRows(
    columns: readonly Column[],
    choose: (scope: Scope, vectors: readonly Vector[]) => Int32Array,
  ): (column: Column) => Column {
    const rows: RowSet = { madeBy: `${this.#operator} (${this.#path})` };
    const [chosen] = this.#step(columns, [INT32], {
      bind: () => (scope, vectors) => [fixedVector(INT32, choose(scope, vectors))],
    });
    const keep: StepFunction = (scope, [vector, kept]) => [
      take(scope, vector, (kept as FixedVector<Int32Array>).values),
    ];
    return (column) => {
      const [slot] = this.#step([column, { ...column, slot: chosen }], [column.type], { bind: () => keep }, [], rows);
      return { ...column, slot };
    };
  }

  #step(
    columns: readonly Column[],
    types: readonly DataType[],
    step: Pick<StepNode, "bind" | "lookup" | "kernel">,
    needs: readonly Fitted<unknown>[] = [],
    rows?: RowSet,
  ): Slot[] {
    const inputs = columns.map(({ slot }) => slot);
    const waits = latest([...inputs.map(({ node }) => node.waits), ...needs.map(({ pass }) => pass)]);
    const node: StepNode = {
      ...step,
      kind: "step",
      id: this.#state.nextNode++,
      label: this.#label(columns),
      inputs,
      outputs: [],
      waits,
    };
    const inputRows = columns.length > 0 ? commonRows(columns) : this.#state.inputRows;
    for (const type of types) node.outputs.push({ node, type, rows: rows ?? inputRows });
    return node.outputs;
  }

  #request<Result>(
    name: string,
    columns: readonly Column[],
    what:
      | Pick<Request & { kind: "summary" }, "kind" | "statistic">
      | Pick<Request & { kind: "keyed" }, "kind" | "statistic">,
    finish: (saved: FittedState) => Result,
  ): Fitted<Result> {
    const id = `${this.#path}/${name}`;
    const saved = this.#state.fitted.get(id);
    const inputs = columns.map(({ slot }) => slot);
    const pass = saved ? 0 : latest(inputs.map(({ node }) => node.waits)) + 1;
    this.#state.requests.set(id, { ...what, id, name, label: this.#label(columns), inputs, pass });
    try {
      return { pass, result: saved && finish(saved) };
    } catch (error) {
      throw error instanceof MillraceError
        ? error
        : dataError(`The saved statistic ${quote(id)} is damaged. Fit the workflow again.`);
    }
  }

  #label(columns: readonly Column[]): string {
    return `${this.#operator} of ${listNames([...new Set(columns.map(({ name }) => name))], 3)}`;
  }
}

/** The rows that the columns share. It is an error if they do not. */
export function commonRows(columns: readonly Column[]): RowSet {
  const [first] = columns;
  const other = columns.find(({ slot }) => slot.rows !== first.slot.rows);
  if (!other) return first.slot.rows;
  const describe = ({ name, slot }: Column) => `${quote(name)} has the rows of ${slot.rows.madeBy}`;
  throw usageError(
    `Columns with different rows cannot stand side by side: ${describe(first)}, but ${describe(other)}. ` +
      'Move operators that change the rows to "before" or "after".',
  );
}
