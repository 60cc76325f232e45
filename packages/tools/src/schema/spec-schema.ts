import { type Operator, type Registry, specSchemas } from "@millrace/ops";
import * as operators from "@millrace/ops/operators";
import * as z from "zod";
import { DESCRIPTIONS } from "./descriptions.ts";

type Schema = z.core.JSONSchema.BaseSchema;
type Texts = Readonly<Record<string, string>>;

const { Selectors, Spec, Steps } = specSchemas();

const SPEC_KEYS: Record<keyof typeof Spec.shape, string> = {
  before: "Operators that act on whole input rows, before the branches.",
  branches: "Each selects columns and passes them through operators. The output is the branches side by side.",
  after: "Operators that act on the joined result.",
};

const BRANCH_KEYS: Record<keyof typeof Spec.shape.branches.element.shape, string> = {
  name: "What other branches call this one in from.",
  from: "The branches to read in place of the input.",
  columns: "Names, ranges such as C1..C26, globs such as I*, selector objects, and nested lists for groups.",
  ops: "Operators, in order.",
  output: "False leaves the branch out of the result.",
};

const BUILT_IN = new Map<Operator, readonly [string, Texts]>(
  Object.entries(operators).map(([key, { operator }]) => [operator, DESCRIPTIONS[key as keyof typeof operators]]),
);

const pointer = (name: string): Schema => ({
  $ref: `#/definitions/${encodeURIComponent(name.replaceAll("~", "~0").replaceAll("/", "~1"))}`,
});

/** Draft 7 is the one that every editor reads. Shared parts are replaced by the references in `shared`. */
function convert(schema: z.ZodType, shared: ReadonlyMap<z.core.$ZodType, Schema> = new Map()): Schema {
  const { $schema: _draft, ...converted } = z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      if (shared.has(zodSchema)) {
        for (const key of Object.keys(jsonSchema)) delete jsonSchema[key];
        Object.assign(jsonSchema, shared.get(zodSchema));
      }
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      // Bigints and Dates, which a spec writes as text, would otherwise let any value through.
      jsonSchema.anyOf &&= jsonSchema.anyOf.filter((member) => Object.keys(member).length > 0);
    },
  });
  return converted;
}

function withDescriptions({ properties = {} }: Schema, texts: Texts): Record<string, Schema> {
  const described = Object.entries(properties).map(([key, value]) => [
    key,
    { ...(Object.hasOwn(texts, key) && { description: texts[key] }), ...(value as Schema) },
  ]);
  return Object.fromEntries(described);
}

/** Makes references to a schema's own parts hold once it has become a definition. */
function movedTo(name: string, schema: Schema): Schema {
  const moved = (key: string, value: unknown) =>
    key === "$ref" && typeof value === "string" ? pointer(name).$ref + value.slice(1) : value;
  return JSON.parse(JSON.stringify(schema, moved));
}

function operatorSchema(operator: Operator): Schema {
  const options = movedTo(operator.name, convert(operator.options));
  const [description = options.description, texts = {}] = BUILT_IN.get(operator) ?? [];
  return {
    title: operator.name,
    description,
    ...options,
    properties: {
      op: { const: operator.name, description },
      ...withDescriptions(options, texts),
      columns: { description: "Only in before and after: the columns to act on.", allOf: [pointer("spec.columns")] },
    },
    required: ["op", ...(options.required ?? [])],
  };
}

/**
 * The JSON Schema of a workflow spec. Each operator is a definition under its own name. Rules that tie one option to
 * another are not in it: a job checks those.
 */
export function specSchema({ operators: known }: Registry): Schema {
  const names = [...known.keys()].sort();
  const steps = { type: "array", items: pointer("spec.step") } as const;
  const shared = new Map<z.core.$ZodType, Schema>([
    [Steps, steps],
    [Selectors, { allOf: [pointer("spec.columns")] }],
  ]);
  const spec = convert(Spec, shared);
  const properties = withDescriptions(spec, SPEC_KEYS);
  const branch = properties.branches.items as Schema;
  const branchKeys = withDescriptions(branch, BRANCH_KEYS);
  branchKeys.ops.items = { allOf: [steps.items], not: { required: ["columns"] } };
  properties.branches.items = { ...branch, properties: branchKeys };
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Millrace workflow spec",
    description: "Which columns go through which operators.",
    ...spec,
    properties: { $schema: { description: "Where editors find this schema.", type: "string" }, ...properties },
    definitions: {
      "spec.columns": convert(Selectors),
      "spec.step": { description: "An operator and its options.", anyOf: names.map(pointer) },
      ...Object.fromEntries(names.map((name) => [name, operatorSchema(known.get(name)!)])),
    },
  };
}
