import {
  type ColumnSchema,
  type DataType,
  dataError,
  INTEGER_KINDS,
  messageOf,
  type Properties,
  usageError,
} from "@millrace/core";
import { parseExactJson } from "@millrace/formats";
import { validate } from "@millrace/ops";
import { type ObjectStore, readBytes } from "@millrace/storage";
import * as z from "zod";

const GRAPH_VERSION = 1;

const ColumnRecord = z.object({
  name: z.string(),
  tags: z.array(z.string()).default([]),
  properties: z.record(z.string(), z.unknown()).default({}),
  dtype: z.object({ name: z.string() }).nullish(),
  is_list: z.boolean().nullish(),
});
export type ColumnRecord = z.output<typeof ColumnRecord>;

const Node = z.object({
  id: z.int(),
  op_class: z.string(),
  op_params: z.record(z.string(), z.unknown()),
  op_state: z.record(z.string(), z.unknown()),
  parent_ids: z.array(z.int()),
  dependency_ids: z.array(z.int()),
  input_schema: z.array(ColumnRecord).nullable(),
  output_schema: z.array(ColumnRecord).nullable(),
});
export type GraphNode = z.output<typeof Node>;

const GraphFile = z.object({ output_node_id: z.int(), nodes: z.array(Node).min(1) });
export type GraphFile = z.output<typeof GraphFile>;

async function explainAbsence(store: ObjectStore, folder: string): Promise<Error> {
  if (await store.stat(`${folder}/workflow.pkl`)) {
    return usageError(
      `${folder} holds workflow.pkl, a pickle, which is never loaded since it could run any code. ` +
        "To keep its ids, write a spec whose Categorify has vocabs: { COLUMN: categories/unique.COLUMN.parquet }, and fit that.",
    );
  }
  return usageError(`There is no ${folder}/graph.json. Give the folder that NVTabular's workflow.save wrote.`);
}

export async function readGraph(store: ObjectStore, folder: string): Promise<GraphFile> {
  const uri = `${folder}/graph.json`;
  const bytes = await readBytes(store, uri);
  if (!bytes) throw await explainAbsence(store, folder);
  let document: unknown;
  try {
    document = parseExactJson(new TextDecoder("utf-8", { fatal: true }).decode(bytes), (spelling) =>
      /^-?\d+$/.test(spelling) && !Number.isSafeInteger(Number(spelling)) ? spelling : Number(spelling),
    );
  } catch (error) {
    throw dataError(`${uri} is not JSON in UTF-8: ${messageOf(error)}. Copy it again.`);
  }
  const { format_version: version } = validate(z.object({ format_version: z.int() }), document, uri);
  if (version !== GRAPH_VERSION)
    throw usageError(`${uri} has format version ${version}, but only version ${GRAPH_VERSION} can be imported.`);
  return validate(GraphFile, document, uri);
}

const NUMPY_KINDS: Readonly<Record<string, string>> = { i: "int", u: "uint", f: "float" };

/** From a name such as `int32`, `<i4` or `<class 'numpy.float32'>`. */
export function typeNamed(given: string): DataType | undefined {
  const name = given
    .replace(/^<class 'numpy\.(\w+)'>$/, "$1")
    .replace(/^[<|=]([iuf])(\d)$/, (_all, kind: string, bytes: string) => `${NUMPY_KINDS[kind]}${8 * Number(bytes)}`);
  const kind = [...INTEGER_KINDS, "float32", "float64", "bool" as const].find((known) => known === name);
  if (kind) return { kind } as DataType;
  if (["str", "string", "object"].includes(name)) return { kind: "string" };
  const unit = (["ms", "us", "ns"] as const).find((known) => name === `datetime64[${known}]`);
  return unit && { kind: "timestamp", unit, utc: false };
}

export const tagNamed = (tag: string): string => (tag.startsWith("Tags.") ? tag.slice(5).toLowerCase() : tag);

/** Undefined for a type that has no counterpart. */
export function columnOf(
  { name, tags, properties, dtype, is_list }: ColumnRecord,
  given?: DataType,
): ColumnSchema | undefined {
  const element = typeNamed(dtype?.name ?? "");
  const type = given ?? (element && is_list ? { kind: "list", element } : element);
  return type && { name, type, tags: tags.map(tagNamed), properties: properties as Properties };
}
