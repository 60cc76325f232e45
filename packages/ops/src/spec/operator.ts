import { quote, usageError } from "@millrace/core";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { Selector } from "./spec.ts";
import { validate } from "./validate.ts";

/** An operator and its options, as a spec has them. */
export interface OperatorSpec {
  readonly op: string;
  readonly [option: string]: unknown;
}

export interface Planning<Options> {
  readonly graph: Graph;
  readonly options: Options;
  /** The columns that reach the operator. */
  readonly columns: readonly Column[];
  /** A column that an option names. It need not have been selected. */
  column(name: string): Column;
  /** Set in `before` when the step names no columns: one that only adds a column should pass the others on. */
  readonly keepsInput: boolean;
  readonly plugins: readonly Plugin[];
}

/** The result of an operator that changes the rows. */
export interface ChangedRows {
  readonly columns: readonly Column[];
  /** Brings a column that was not selected over to the new rows. Without it, such columns end here. */
  readonly carry?: (column: Column) => Column;
}

export interface Operator<Options extends z.ZodType = z.ZodType> {
  readonly name: string;
  readonly options: Options;
  /** For an operator whose options name files: its spec with each path replaced. */
  mapPaths?(step: OperatorSpec, replace: (path: string) => string): OperatorSpec;
  /** Checks the columns, and returns the outputs. It sees no data: see `Graph`. */
  plan(planning: Planning<z.output<Options>>): readonly Column[] | ChangedRows;
}

/** `options` may be a function that builds the schema, which is then called only if a job uses the operator. */
export type OperatorDefinition<Options extends z.ZodType> = Omit<Operator<Options>, "options"> & {
  readonly options: Options | (() => Options);
};

/** In `before` and `after`, any operator may name the columns that it acts on. */
type Placed = { readonly columns?: readonly Selector[] };
type Given<Options> = Options | (Options extends Record<string, never> ? Placed : Options & Placed);

/** Makes an operator's spec from typed options. */
export type OperatorFunction<Options extends z.ZodType> = { readonly operator: Operator<Options> } & (Record<
  never,
  never
> extends z.input<Options>
  ? (options?: Given<z.input<Options>>) => OperatorSpec
  : (options: Given<z.input<Options>>) => OperatorSpec);

/** Building every operator's schema would be much of a thread's start-up. */
function withLazyOptions<Options extends z.ZodType>(definition: OperatorDefinition<Options>): Operator<Options> {
  const { options: build } = definition;
  if (typeof build !== "function") return definition as Operator<Options>;
  let built: Options | undefined;
  return {
    ...definition,
    get options() {
      built ??= build();
      return built;
    },
  };
}

export function defineOperator<Options extends z.ZodType>(
  definition: OperatorDefinition<Options>,
): OperatorFunction<Options> {
  const operator = withLazyOptions(definition);
  const toSpec = (options: object = {}): OperatorSpec => {
    const { columns: _forBeforeAndAfter, ...own } = options as { columns?: unknown };
    validate(operator.options, typeof options === "object" ? own : options, operator.name);
    return { op: operator.name, ...options };
  };
  return Object.assign(toSpec, { operator }) as OperatorFunction<Options>;
}

/** A user's module of operators. */
export interface Plugin {
  /** Its file's name, for messages. */
  readonly name: string;
  readonly exports: Readonly<Record<string, unknown>>;
}

const Identity = z.lazy(() => z.strictObject({ name: z.string().min(1), version: z.string().min(1) }));
export type PluginIdentity = z.output<typeof Identity>;

/**
 * Declares a plugin's name and version. Export the result, under any name. A workflow that is fitted with the plugin
 * then runs only with that version, so change it whenever results or saved statistics would change.
 *
 * @example
 * export const identity = definePlugin({ name: "power-transforms", version: "1" });
 */
export const definePlugin = (identity: PluginIdentity): { readonly millracePlugin: PluginIdentity } => ({
  millracePlugin: validate(Identity, identity, "definePlugin"),
});

/** What a module declares itself to be. A bundle may be several plugins, and an older module declares nothing. */
export const identitiesIn = ({ exports }: Plugin): PluginIdentity[] =>
  (Object.values(exports) as { millracePlugin?: PluginIdentity }[]).flatMap((value) => value?.millracePlugin ?? []);

export interface Registry {
  readonly operators: ReadonlyMap<string, Operator>;
  readonly plugins: readonly Plugin[];
  /** Those of `operators` that came from plugins. */
  readonly fromPlugins?: ReadonlySet<Operator>;
}

export const operatorsIn = (exports: object): Operator[] =>
  (Object.values(exports) as { operator?: Operator }[]).flatMap((value) => value?.operator ?? []);

export const registryOf = (exports: object): Registry => ({
  operators: new Map(operatorsIn(exports).map((operator) => [operator.name, operator])),
  plugins: [],
});

/** Adds the operators that plugins export. None may take the name of another. */
export function withPlugins(base: Registry, plugins: readonly Plugin[]): Registry {
  const operators = new Map(base.operators);
  const fromPlugins = new Set(base.fromPlugins);
  for (const { name, exports } of plugins) {
    for (const operator of operatorsIn(exports)) {
      if ((operators.get(operator.name) ?? operator) !== operator)
        throw usageError(`The plugin ${name} defines ${quote(operator.name)}, which already exists. Rename it.`);
      operators.set(operator.name, operator);
      fromPlugins.add(operator);
    }
  }
  return { operators, fromPlugins, plugins: [...base.plugins, ...plugins] };
}
