import {
  type ColumnSchema,
  type DataType,
  dataError,
  elementType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  INT64,
  type ListType,
  type ListVector,
  listNames,
  MillraceError,
  plainColumn,
  quote,
  type Scope,
  type Value,
  type Vector,
  withElementType,
  withoutIds,
} from "@millrace/core";
import { caster, type ElementFunction, take } from "@millrace/kernels";
import { type BarrierOptions, BarrierOutput } from "./barrier.ts";
import { markFirsts } from "./first-rows.ts";
import { commonRows, type GraphState, latest } from "./graph-state.ts";
import { elementLookup, type FittedTable, rowLookup, wholeTableStep } from "./lookup-steps.ts";
import {
  type Column,
  elementwiseStep,
  type Match,
  type Request,
  type RowSet,
  type Slot,
  type StepFunction,
  type StepNode,
  type StepTraits,
  type StoreRequest,
  withoutDictionaries,
} from "./nodes.ts";
import { withOrigin } from "./origin.ts";
import { summarisePastFill } from "./past-fill.ts";
import type {
  ComponentsStatistic,
  FittedState,
  KeyedState,
  KeyedStatistic,
  Statistic,
  SummaryState,
} from "./statistic.ts";
import type { Fitted, RowStepOptions, StepOptions } from "./step-options.ts";
import type { Window, WindowOptions } from "./window.ts";
import { WindowPlan } from "./window-plan.ts";

export type { Fitted };

export interface FetchedRow {
  /** Missing where the table has no row for the key. */
  readonly found: Column;
  readonly columns: Column[];
}

/** A vocabulary's entries, in order: given in the spec, or a column of a side table. */
export type VocabularySource = { readonly values: readonly Value[] } | { readonly column: Column };

/** A column that numbers the slot's rows in their order, with gaps where some were dropped. */
export const ordinalsBeside = ({ rows }: Slot): Column => ({
  ...plainColumn({ name: "position", type: INT64 }),
  slot: rows.ordinals(),
});

/**
 * What an operator plans with: it adds steps and asks for statistics. The graph is built again after each pass
 * of a fit, and on every worker, so planning must depend on nothing but its arguments.
 */
export class Graph {
  readonly #state: GraphState;
  readonly #path: string;
  readonly #operator: string;
  readonly #isPlugin: boolean;

  constructor(state: GraphState, path: string, operator: string, isPlugin = false) {
    this.#isPlugin = isPlugin;
    this.#state = state;
    this.#path = path;
    this.#operator = operator;
  }

  /** Whether the workflow was fitted when decimals did not count as numbers, and so lacks their statistics. */
  get numericOmitsDecimals(): boolean {
    return this.#state.numericOmitsDecimals;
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
    const spellsOut = this.#isPlugin && statistic.over === "rows";
    const inputs = spellsOut
      ? this.mapRows(columns, columns, (_scope, vectors) => vectors, { readsPlace: false })
      : columns;
    return this.#request(name, inputs, { kind: "summary", statistic }, (saved) =>
      statistic.finish(statistic.load((saved as SummaryState).summary)),
    );
  }

  /** Asks for counts, and perhaps measures, by key. */
  countKeys(name: string, columns: readonly Column[], statistic: KeyedStatistic): Fitted<KeyedState> {
    return this.#request(name, columns, { kind: "keyed", statistic }, (saved) => saved as KeyedState);
  }

  /** Asks for the principal components of a column of lists. */
  decompose(name: string, column: Column, statistic: ComponentsStatistic): Fitted<KeyedState> {
    return this.#request(name, [column], { kind: "components", statistic }, (saved) => saved as KeyedState);
  }

  /** The columns of a file that `mapPaths` names. They lead nowhere but to stored tables. */
  sideTable(path: string): Column[] {
    return this.#state.sideColumns(path);
  }

  /** Keeps rows of a side table with the workflow, for `lookUp` and `fetch`. The first column is a key that never repeats. */
  storeRows(name: string, columns: readonly Column[]): Fitted<KeyedState> {
    return this.#store(name, { columns });
  }

  /** As `storeRows`, for rows in order of a first column that may be no key. If a value of it is missing or repeats, the result has no table. */
  storeIfKeyed(name: string, columns: readonly Column[]): Fitted<KeyedState> {
    return this.#store(name, { columns, checksKey: true });
  }

  /** Whether the workflow has a table that this operator stored under the name. It does not ask for one. */
  hasStored(name: string): boolean {
    return this.#state.fitted.has(`${this.#path}/${name}`);
  }

  /** Keeps given entries, in order, as the table that `countKeys` would make. A missing or repeated one is an error. */
  storeVocabulary(name: string, type: DataType, source: VocabularySource): Fitted<KeyedState> {
    if ("values" in source) return this.#store(name, { columns: [], vocabulary: { type, values: source.values } });
    return this.#store(name, { columns: [this.cast(source.column, type)], vocabulary: { type } });
  }

  /**
   * For each row of the column, the place in the fit's dataset of the row that it came from, as float64. A row
   * that the fit did not see has `-1 - place`, by its place in the dataset at hand.
   */
  positions({ slot }: Column): Column {
    return { ...plainColumn({ name: "position", type: FLOAT64 }), slot: slot.rows.positions() };
  }

  /** Sorts, groups or repeats the rows of the whole dataset. Later steps read the columns that it is asked for. */
  barrier(name: string, options: BarrierOptions): BarrierOutput {
    return new BarrierOutput(this.#state, `${this.#path}/${name}`, this.#placeLabel, options);
  }

  /** Gives each row aggregates over a frame of its partition's rows. The rows stay as they are. */
  window(name: string, { partitionBy, orderBy, frame, fields }: WindowOptions): Column[] {
    const sources = [...new Map(fields.map(({ source }) => [source.slot, source])).values()];
    const columns = [...partitionBy, orderBy, ordinalsBeside(orderBy.slot), ...sources];
    const window: Window = {
      id: `${this.#path}/${name}`,
      label: this.#placeLabel,
      partitionNames: partitionBy.map((column) => column.name),
      frame,
      fields: fields.map(({ source, schema, aggregate }) => ({ name: schema.name, source: source.slot, aggregate })),
    };
    const bind = (): StepFunction => {
      const plan = new WindowPlan([slots[0].node as StepNode]);
      const places = plan.inputs.map((input) => columns.findIndex(({ slot }) => slot === input));
      return (scope, vectors) =>
        plan.run(
          scope,
          places.map((at) => vectors[at]),
        );
    };
    const types = fields.map(({ aggregate }) => aggregate.type);
    const slots = this.#step(columns, types, { bind, window, label: this.#label(sources) });
    return fields.map(({ schema }, at) => ({ ...schema, type: types[at], slot: slots[at] }));
  }

  /** A column that is present in the first row with each value of a scalar key, and missing in the others. */
  firstRows(name: string, key: Column): Column {
    const label = this.#placeLabel;
    const window: Window = { id: `${this.#path}/${name}`, label, partitionNames: [key.name], fields: [] };
    const bind =
      (): StepFunction =>
      (scope, [keys]) => [markFirsts(scope, keys)];
    const [slot] = this.#step([key, ordinalsBeside(key.slot)], [INT32], { bind, window, label });
    return { ...plainColumn({ name, type: INT32 }), slot };
  }

  /** @deprecated The earlier name of `barrier`. */
  stage(name: string, options: BarrierOptions): BarrierOutput {
    return this.barrier(name, options);
  }

  /** A step that sees whole rows of several columns, and gives as many rows back. */
  mapRows(
    columns: readonly Column[],
    outputs: readonly ColumnSchema[],
    run: StepFunction,
    {
      needs,
      kernel,
      fill,
      rowBytes,
      reach,
      frame = reach,
      readsPlace = this.#isPlugin && !run.each,
    }: RowStepOptions = {},
  ): Column[] {
    const step = this.#isPlugin && !run.each ? withoutDictionaries(run) : run;
    const slots = this.#step(
      columns,
      outputs.map(({ type }) => type),
      { bind: () => step, kernel, fill, rowBytes, frame, readsPlace },
      needs,
    );
    return outputs.map((schema, at) => ({ ...schema, slot: slots[at] }));
  }

  /**
   * A step on each scalar or list element by itself, which gives values of `type`. A dictionary is mapped once.
   * The values change, so what the column's properties said of its ids is dropped.
   */
  mapElements(
    column: Column,
    type: DataType,
    apply: (scope: Scope, values: FlatVector) => FlatVector,
    options?: StepOptions,
  ): Column {
    const each: ElementFunction = (scope, values) => [apply(scope, values)];
    const output = { ...withoutIds(column), type: withElementType(column.type, type) };
    return this.mapRows([column], [output], elementwiseStep(each), options)[0];
  }

  /** Converts a column's scalars or elements. A value that does not fit is an error. */
  cast(column: Column, type: DataType): Column {
    if (elementType(column.type) === type) return column;
    const output = { ...column, type: withElementType(column.type, type) };
    const convert = caster(output.type);
    const [converted] = this.mapRows([column], [output], (scope, [vector]) => [convert(scope, vector)]);
    return withOrigin(converted, { kind: "same", source: column });
  }

  /** Looks each scalar or list element up in a fitted table, however large, and makes outputs of the matches. */
  lookUp(
    column: Column,
    table: FittedTable,
    options: StepOptions & { readonly values?: readonly string[]; readonly types: readonly DataType[] },
    apply: (scope: Scope, keys: FlatVector, match: Match) => readonly FlatVector[],
  ): Column[] {
    const { values = [], types, needs = [] } = options;
    const slots = this.#step(
      [column],
      types.map((type) => withElementType(column.type, type)),
      elementLookup(table, values, apply),
      [table, ...needs],
    );
    return slots.map((slot) => ({ ...withoutIds(column), type: slot.type, slot }));
  }

  /** The fields, of any type, in the table's row for each scalar key. Missing where there is none. */
  fetch(key: Column, table: FittedTable, fields: readonly ColumnSchema[]): Column[] {
    return this.fetchRow(key, table, fields).columns;
  }

  /** As `fetch`, and says which keys have a row. */
  fetchRow(key: Column, table: FittedTable, fields: readonly ColumnSchema[]): FetchedRow {
    return this.#fetch(key, table, fields);
  }

  /** As `fetchRow`, from a table whose key is `versionEntries`, for each of `versionSearches`. */
  fetchVersion(search: Column, table: FittedTable, fields: readonly ColumnSchema[]): FetchedRow {
    return this.#fetch(search, table, fields, true);
  }

  /** A step on whole rows that also reads some fields of every row of a fitted table, as a product does. */
  mapRowsWithTable(
    column: Column,
    output: ColumnSchema,
    table: FittedTable,
    values: readonly string[],
    run: (scope: Scope, vector: Vector, fields: readonly Vector[]) => Vector,
  ): Column {
    return { ...output, slot: this.#step([column], [output.type], wholeTableStep(table, values, run), [table])[0] };
  }

  /** A list's elements as a column, in rows that `chooseRows` has repeated once for each. `beside` has those rows. */
  elementsOf(list: Column, beside: Column): Column {
    const { element } = list.type as ListType;
    const bind =
      (): StepFunction =>
      (_scope, [lists]) => [(lists as ListVector).elements];
    const [slot] = this.#step([list], [element], { bind }, [], beside.slot.rows, [beside.slot]);
    return withOrigin({ ...list, type: element, slot }, { kind: "same", source: list });
  }

  /** Drops or repeats rows: `choose` lists those to keep. Returns the function that carries a column over. */
  chooseRows(
    columns: readonly Column[],
    choose: (scope: Scope, vectors: readonly Vector[]) => Int32Array,
  ): (column: Column) => Column {
    const [chosen] = this.#step(columns, [INT32], {
      bind: () => (scope, vectors) => [fixedVector(INT32, choose(scope, vectors))],
    });
    const keep: StepFunction = (scope, [vector, kept]) => [
      take(scope, vector, (kept as FixedVector<Int32Array>).values),
    ];
    const carry = (column: Column): Column => {
      const [slot] = this.#step([column, { ...column, slot: chosen }], [column.type], { bind: () => keep }, [], rows);
      return withOrigin({ ...column, slot }, { kind: "same", source: column });
    };
    let ordinals: Slot | undefined;
    const rows: RowSet = {
      madeBy: this.#placeLabel,
      origin: chosen.rows.origin,
      positions: () => carry(this.positions({ ...columns[0], slot: chosen })).slot,
      ordinals: () => (ordinals ??= carry(ordinalsBeside(chosen)).slot),
      isChosen: true,
    };
    return carry;
  }

  #fetch(key: Column, table: FittedTable, fields: readonly ColumnSchema[], hasVersions?: true): FetchedRow {
    const schemas = [plainColumn({ name: "row", type: INT32 }), ...fields];
    const [names, types] = [fields.map(({ name }) => name), schemas.map(({ type }) => type)];
    const slots = this.#step([key], types, rowLookup(table, names, hasVersions), [table]);
    const [found, ...columns] = slots.map((slot, at) => ({ ...schemas[at], slot }));
    return { found, columns };
  }

  #store(name: string, what: Pick<StoreRequest, "columns" | "vocabulary" | "checksKey">): Fitted<KeyedState> {
    const id = `${this.#path}/${name}`;
    const result = this.#state.fitted.get(id) as KeyedState | undefined;
    const label = `${this.#operator} of ${quote(name)}`;
    if (!result) this.#state.stores.set(id, { ...what, id, name, label, path: this.#path });
    return { pass: 0, result };
  }

  #step(
    columns: readonly Column[],
    types: readonly DataType[],
    step: Omit<StepTraits, "label"> & { readonly label?: string },
    needs: readonly Fitted<unknown>[] = [],
    rows?: RowSet,
    /** More inputs, whose rows are not those of `columns`. */
    others: readonly Slot[] = [],
  ): Slot[] {
    const inputs = [...columns.map(({ slot }) => slot), ...others];
    const waits = latest([...inputs.map(({ node }) => node.waits), ...needs.map(({ pass }) => pass)]);
    const inputRows = columns.length > 0 ? commonRows(columns) : this.#state.inputRows;
    const label = step.label ?? this.#label(columns);
    return this.#state.step({ ...step, label }, inputs, waits, types, rows ?? inputRows);
  }

  #request<Result>(
    name: string,
    columns: readonly Column[],
    what:
      | Pick<Request & { kind: "summary" }, "kind" | "statistic">
      | Pick<Request & { kind: "keyed" }, "kind" | "statistic">
      | Pick<Request & { kind: "components" }, "kind" | "statistic">,
    finish: (saved: FittedState) => Result,
  ): Fitted<Result> {
    const id = `${this.#path}/${name}`;
    const state = this.#state.fitted.get(id);
    const inputs = columns.map(({ slot }) => slot);
    const request = { id, name, label: this.#label(columns), inputs, ...what };
    const derived = !state && request.kind === "summary" ? summarisePastFill(this.#state, request) : undefined;
    const saved = state && "unfinished" in state ? undefined : (state ?? derived?.state);
    const pass = saved ? 0 : latest(inputs.map(({ node }) => node.waits)) + 1;
    this.#state.requests.set(id, { ...request, pass, isDerived: !saved && derived !== undefined });
    try {
      return { pass: derived?.pass ?? pass, result: saved && finish(saved) };
    } catch (error) {
      throw error instanceof MillraceError
        ? error
        : dataError(`The saved statistic ${quote(id)} is damaged. Fit the workflow again.`);
    }
  }

  /** The operator, and where it stands in the spec. */
  get #placeLabel(): string {
    return `${this.#operator} (${this.#path})`;
  }

  #label(columns: readonly Column[]): string {
    return `${this.#operator} of ${listNames([...new Set(columns.map(({ name }) => name))], 3)}`;
  }
}
