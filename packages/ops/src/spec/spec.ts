import { type Json, quote, suggest, usageError } from "@millrace/core";
import * as z from "zod";
import type { OperatorSpec, Registry } from "./operator.ts";
import { validate } from "./validate.ts";

function buildSchemas() {
  const ByTag = z.strictObject({ tag: z.string() });
  const ByType = z.strictObject({ type: z.enum(["numeric", "string", "list"]) });
  const Listed = z.array(z.union([z.string(), ByTag, ByType]));
  const except = Listed.optional();
  const SingleSelector = z.union([
    z.string(),
    ByTag.extend({ except }),
    ByType.extend({ except }),
    z.strictObject({ columns: Listed.min(1), except }),
    z.strictObject({ rest: z.literal(true), except }),
  ]);
  const Selectors = z.array(z.union([...SingleSelector.options, z.array(SingleSelector).min(1)])).min(1);
  const Steps = z.array(z.looseObject({ op: z.string() }));

  const Spec = z.strictObject({
    before: Steps.optional(),
    branches: z
      .array(
        z.strictObject({
          name: z.string().optional(),
          from: z.array(z.string()).min(1).optional(),
          columns: Selectors.optional(),
          ops: Steps.optional(),
          output: z.boolean().optional(),
        }),
      )
      .min(1),
    after: Steps.optional(),
  });

  return { SingleSelector, Selectors, Steps, Spec };
}

let schemas: ReturnType<typeof buildSchemas> | undefined;

/** Built on first use, since a worker thread seldom needs them. */
export function specSchemas() {
  schemas ??= buildSchemas();
  return schemas;
}

/**
 * A column's name, a range (`C1..C26`), a glob (`I*`), the columns with a tag or of a type, or the `rest` that no other
 * branch selects. An object may leave some out with `except`.
 */
export type SingleSelector = z.input<ReturnType<typeof buildSchemas>["SingleSelector"]>;
/** A nested list is a group. */
export type Selector = SingleSelector | readonly SingleSelector[];

export const isRest = (selector: Selector): boolean => typeof selector === "object" && "rest" in selector;

export interface BranchSpec {
  readonly name?: string;
  readonly from?: readonly string[];
  readonly columns?: readonly Selector[];
  readonly ops?: readonly OperatorSpec[];
  readonly output?: boolean;
}

export interface WorkflowSpec {
  readonly before?: readonly OperatorSpec[];
  readonly branches: readonly BranchSpec[];
  readonly after?: readonly OperatorSpec[];
}

/** A step's operator and checked options. Only steps of `before` and `after` may have `columns`. */
export function parseStep(registry: Registry, step: OperatorSpec, path: string) {
  const { op, columns, ...given } = step;
  const operator = registry.operators.get(op);
  if (!operator)
    throw usageError(`${path}: ${quote(op)} is not an operator. ${suggest(op, [...registry.operators.keys()])}`);
  if (columns !== undefined && path.startsWith("branches")) {
    throw usageError(`${path}: an operator acts on all the columns of its branch. Put "columns" on the branch.`);
  }
  return {
    operator,
    options: validate(operator.options, given, `${op} at ${path}`),
    columns: columns === undefined ? undefined : validate(specSchemas().Selectors, columns, `The columns of ${path}`),
  };
}

/** As JSON holds it: bigints and dates become text, which options that take them also accept. */
function toJson(value: unknown): Json {
  const ancestors: unknown[] = [];
  return JSON.parse(
    JSON.stringify(value ?? null, function (this: unknown, key, item: unknown) {
      ancestors.length = ancestors.lastIndexOf(this) + 1;
      if (ancestors.includes(item)) throw usageError(`${quote(key)} contains itself. Remove the circular reference.`);
      if (typeof item === "object") ancestors.push(item);
      if (typeof item === "function")
        throw usageError(
          `${Array.isArray(this) ? `Item ${key} of a list` : quote(key)} is a function, but a workflow is data. Call it, or use an expression.`,
        );
      if (typeof item === "number" && !Number.isFinite(item))
        throw usageError(`${quote(key)} must be a finite number, not ${item}.`);
      return typeof item === "bigint" ? (Number.isSafeInteger(Number(item)) ? Number(item) : String(item)) : item;
    }),
  );
}

/** Checks all that can be checked without data, and returns a private copy. Without a registry, operators are not checked. */
export function parseSpec(registry: Registry | undefined, given: unknown): WorkflowSpec {
  const written = toJson(given);
  // That is how a JSON file points an editor at the schema.
  if (written instanceof Object) Reflect.deleteProperty(written, "$schema");
  const spec: WorkflowSpec = validate(specSchemas().Spec, written, "The workflow");
  const check = (steps: readonly OperatorSpec[] = [], path = "") =>
    steps.map((step, at) => registry && parseStep(registry, step, `${path}[${at}]`));
  check(spec.before, "before");
  check(spec.after, "after");
  const names = new Set<string>();
  for (const [at, branch] of spec.branches.entries()) {
    if (branch.name !== undefined && names.size === names.add(branch.name).size)
      throw usageError(`Two branches are named ${quote(branch.name)}. Rename one.`);
    if (!branch.columns && !branch.from)
      throw usageError(`branches[${at}] needs "columns", or "from" to read other branches.`);
    check(branch.ops, `branches[${at}].ops`);
  }
  const rests = spec.branches.flatMap(({ columns }, at) => (columns?.flat().some(isRest) ? `branches[${at}]` : []));
  if (rests.length > 1) throw usageError(`${rests[0]} and ${rests[1]} both select the rest. Name the columns of one.`);
  return spec;
}

export const stepsOf = ({ before = [], branches, after = [] }: WorkflowSpec): OperatorSpec[] => [
  ...before,
  ...branches.flatMap(({ ops }) => ops ?? []),
  ...after,
];

/** The spec with every path in its operators' options replaced. */
export function mapSpecPaths(
  { operators }: Registry,
  spec: WorkflowSpec,
  replace: (path: string) => string,
): WorkflowSpec {
  const map = (steps: readonly OperatorSpec[] | undefined) =>
    steps?.map((step) => operators.get(step.op)?.mapPaths?.(step, replace) ?? step);
  return {
    before: map(spec.before),
    branches: spec.branches.map((branch) => ({ ...branch, ops: map(branch.ops) })),
    after: map(spec.after),
  };
}
