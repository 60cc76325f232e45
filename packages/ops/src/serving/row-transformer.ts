import {
  type Arena,
  type DataType,
  dataError,
  durationUnit,
  type Field,
  FLOAT64,
  hasLeaf,
  located,
  quote,
  type Scope,
  sameType,
  typeName,
  usageError,
  type Vector,
  vectorOf,
} from "@millrace/core";
import { bindColumns, computedInputs, fittedColumns, maySpellNull, readingType } from "../bind.ts";
import { conformer } from "../binding/conform.ts";
import { atRow, fromPlainValue, isRecord, type PlainRow, type PlainValue } from "../binding/plain-values.ts";
import { isSingle } from "../graph/fitted-type.ts";
import { allNodesBehind, type Node, readsNeighbours, type TableUse, useKey } from "../graph/nodes.ts";
import { ResidentTable, wrongKeys } from "../graph/resident-table.ts";
import { tableName } from "../graph/statistic.ts";
import { WholePipeline } from "../graph/whole-pipeline.ts";
import { compile, type Definition, type Program } from "../program.ts";
import type { Registry } from "../spec/operator.ts";
import { tableUses } from "../table-uses.ts";
import { FieldPicker } from "./field-picker.ts";
import { invert, outputNamed } from "./inverse.ts";
import { LiveInput } from "./live-input.ts";
import { type FieldReader, type FieldWriter, fieldReader, fieldWriter, usualNumbers } from "./row-fields.ts";
import { RowScope } from "./row-scope.ts";

const ONE_ROW = { rows: 1, ordinal: 0 };

const nodesOf = ({ outputs }: Program) => allNodesBehind(outputs.map(({ slot }) => slot));

/** The operator's label, if the node's result for a row depends on other rows. */
function acrossRows(node: Node): string | undefined {
  if (node.kind === "step" && readsNeighbours(node)) return node.label;
  const { origin } = node.outputs[0].rows;
  return origin.kind === "barrier" && origin.groupKeys > 0 ? origin.label : undefined;
}

/** Gives a table's key column and the value columns of the use, some rows at a time. */
export type TableReader = (use: TableUse) => AsyncIterable<{ readonly columns: readonly Vector[] }>;

/** As plain values, durations have no unit, and decimals are text. */
const losesMeaning = (type: DataType): boolean =>
  hasLeaf(type, (leaf) => leaf.kind === "decimal" || durationUnit(leaf) !== undefined);

const notARow = (subject: string) => dataError(`${subject} must be an object with a field for each input.`);

/** A workflow's definition, with its plan. */
export interface Compiled {
  readonly registry: Registry;
  readonly definition: Definition;
  readonly program: Program;
}

/** A program that is ready to run, for inputs of some types. */
interface Variant {
  readonly program: Program;
  readonly pipeline: WholePipeline;
}

/** Planning for wider types takes milliseconds, so this many plans are kept. */
const MOST_VARIANTS = 32;

/** Applies a fitted workflow to rows in memory, through the pipeline that batch jobs run. */
export class RowTransformer {
  /** The fields that a row must have. */
  readonly inputs: readonly Field[];
  readonly program: Program;
  readonly #tables: ReadonlyMap<TableUse, ResidentTable>;
  readonly #workflow: Compiled;
  readonly #pipeline: WholePipeline;
  readonly #liveInputs: readonly LiveInput[];
  readonly #variants = new Map<string, Variant>();
  readonly #arena: Arena;
  readonly #rowScope: RowScope;
  readonly #fields: FieldPicker;
  readonly #writers: readonly FieldWriter[];
  readonly #readers: readonly FieldReader[];
  readonly #outputNames: readonly string[];
  /** Copies of one object share its shape, which adding dozens of keys one by one would lose. */
  readonly #blankRow: PlainRow;
  /** The step, if any, whose result for a row depends on other rows. */
  readonly #acrossRows: string | undefined;

  static async load(arena: Arena, workflow: Compiled, read: TableReader): Promise<RowTransformer> {
    const tables = new Map<TableUse, ResidentTable>();
    using scope = arena.open("loading a table");
    for (const use of tableUses(workflow.program)) {
      const table = new ResidentTable(arena, use);
      for await (const { columns } of read(use)) {
        table.append(scope, columns);
        scope.reset();
      }
      if (table.rows !== use.table.rows) throw wrongKeys(use);
      tables.set(use, table);
    }
    return new RowTransformer(arena, workflow, tables);
  }

  private constructor(arena: Arena, workflow: Compiled, tables: ReadonlyMap<TableUse, ResidentTable>) {
    const { program } = workflow;
    const { outputs } = program;
    this.program = program;
    this.#workflow = workflow;
    this.#arena = arena;
    this.#tables = tables;
    this.#pipeline = this.#pipelineOf(program);
    const [fitted, computed] = [fittedColumns(workflow), computedInputs(program)];
    this.#liveInputs = this.#pipeline.sources.map(({ id, name }) => new LiveInput(fitted[id], computed.has(name)));
    this.inputs = this.#pipeline.sources.map(({ name, outputs: [{ type }] }) => ({ name, type }));
    const held = arena.open("a row");
    this.#fields = new FieldPicker(this.inputs.map(({ name }) => name));
    this.#writers = this.#liveInputs.map((input) => fieldWriter(held, input));
    this.#readers = outputs.map(({ type }) => fieldReader(type));
    this.#outputNames = outputs.map(({ name }) => name);
    this.#blankRow = Object.fromEntries(outputs.map(({ name }) => [name, null]));
    this.#rowScope = new RowScope(arena);
    this.#acrossRows = nodesOf(program).map(acrossRows).find(Boolean);
  }

  transformRow(row: object): PlainRow | null {
    if (!isRecord(row)) throw notARow("A row");
    const scope = this.#rowScope;
    scope.reset();
    const values = this.#fields.pick(row);
    const columns = new Array<Vector>(values.length);
    for (let at = 0; at < values.length; at++) {
      values[at] = this.#liveInputs[at].withoutSpellings(values[at]);
      const column = this.#writers[at](scope, values[at]);
      if (!column) return this.#transformWider(values);
      columns[at] = column;
    }
    return this.toRow(this.#pipeline.run(scope, columns, ONE_ROW));
  }

  transformRows(rows: readonly object[]): PlainRow[] {
    using scope = this.openScope();
    return this.toRows(this.run(scope, this.toColumns(scope, rows), rows.length));
  }

  inverse(column: string, value: unknown): PlainValue {
    return invert(outputNamed(this.program, column), value, (table) =>
      [...this.#tables].find(([use]) => tableName(use.table) === tableName(table))![1].keys(),
    );
  }

  openScope(): Scope {
    return this.#arena.open("the rows");
  }

  /** A vector for each of `inputs`, in a wider type where the values need one. */
  toColumns(scope: Scope, rows: readonly unknown[]): Vector[] {
    if (!Array.isArray(rows)) throw usageError("transformRows takes an array of rows. For one, use transformRow.");
    const odd = rows.findIndex((row) => !isRecord(row));
    if (odd >= 0) throw notARow(`Row ${odd}`);
    return this.inputs.map(({ name }, at) =>
      this.toColumn(
        scope,
        at,
        rows.map((row) => row[name]),
      ),
    );
  }

  /** Whether one of `inputs` is looked up in a table. */
  isKey(position: number): boolean {
    return this.#liveInputs[position].isKey;
  }

  /** Whether a vector of this type goes to `run` without the work of `toColumn`. */
  takesAsItIs(position: number, type: DataType): boolean {
    const { type: fitted, nullSpellings, isComputed } = this.#liveInputs[position];
    if (maySpellNull(type, nullSpellings)) return false;
    return sameType(type, fitted) || (losesMeaning(type) && readingType(fitted, type, isComputed) !== undefined);
  }

  /** The vector for one of `inputs`, by its position. */
  toColumn(scope: Scope, position: number, given: readonly unknown[], place = atRow): Vector {
    const input = this.#liveInputs[position];
    const present = given.map((value) => input.withoutSpellings(value));
    const usual = usualNumbers(scope, input, present);
    if (usual) return usual;
    const type = input.typeOf(present);
    const values = present.map((value, row) => {
      try {
        return fromPlainValue(input.name, type, value);
      } catch (error) {
        throw place(error, row);
      }
    });
    return vectorOf(scope, type, values);
  }

  run(scope: Scope, columns: readonly Vector[], rows: number): Vector[] {
    const { program, pipeline } = this.#variantFor(columns);
    if (rows === 0) return program.outputs.map(({ type }) => vectorOf(scope, type, []));
    const inputs = pipeline.sources.map(({ name, outputs: [{ type }] }, at) =>
      sameType(columns[at].type, type)
        ? columns[at]
        : located(`Field ${quote(name)}`, () => conformer(type)(scope, columns[at])),
    );
    return pipeline.run(scope, inputs, { rows, ordinal: 0 });
  }

  /** The result of one row that was run by itself. */
  toRow(outputs: readonly Vector[]): PlainRow | null {
    if (this.#acrossRows)
      throw usageError(`${this.#acrossRows} needs the other rows too. Give them in a list, to transformRows.`);
    const { length } = outputs[0];
    if (length > 1)
      throw usageError(`A join or Explode turns this row into ${length} rows. Give it in a list, to transformRows.`);
    return length === 0 ? null : this.#rowAt(outputs, 0);
  }

  toRows(outputs: readonly Vector[]): PlainRow[] {
    return Array.from({ length: outputs[0].length }, (_, row) => this.#rowAt(outputs, row));
  }

  #transformWider(values: readonly unknown[]): PlainRow | null {
    using scope = this.openScope();
    const columns = values.map((value, at) => this.toColumn(scope, at, [value], (error) => error));
    return this.toRow(this.run(scope, columns, 1));
  }

  #variantFor(columns: readonly Vector[]): Variant {
    if (columns.every(({ type }, at) => sameType(type, this.inputs[at].type)))
      return { program: this.program, pipeline: this.#pipeline };
    const { registry, definition } = this.#workflow;
    const schema = this.#pipeline.sources.map(({ id }, at) => {
      const { type } = columns[at];
      // Every float32 is widened at once, or rows would need a plan for each mix of short and long numbers.
      return {
        ...definition.input[id],
        isBlank: undefined,
        conflict: undefined,
        type: isSingle(type) && this.#liveInputs[at].isComputed ? FLOAT64 : type,
      };
    });
    const key = schema.map(({ type }) => typeName(type)).join();
    let variant = this.#variants.get(key);
    if (!variant) {
      const input = bindColumns(this.#workflow, { schema, place: "The row" });
      const program = compile(registry, { ...definition, input });
      variant = { program, pipeline: this.#pipelineOf(program) };
      if (this.#variants.size === MOST_VARIANTS) this.#variants.delete(this.#variants.keys().next().value!);
      this.#variants.set(key, variant);
    }
    return variant;
  }

  #pipelineOf({ outputs }: Program): WholePipeline {
    const byKey = new Map([...this.#tables].map(([use, table]) => [useKey(use), table]));
    return new WholePipeline(
      outputs.map(({ slot }) => slot),
      {
        finderFor({ lookup }) {
          const table = byKey.get(useKey(lookup!))!;
          return (scope, keys) => table.find(scope, keys);
        },
      },
    );
  }

  #rowAt(outputs: readonly Vector[], row: number): PlainRow {
    const result = { ...this.#blankRow };
    const names = this.#outputNames;
    for (let at = 0; at < names.length; at++) result[names[at]] = this.#readers[at](outputs[at], row);
    return result;
  }
}
