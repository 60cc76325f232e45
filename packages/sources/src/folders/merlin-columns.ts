import { type ColumnSchema, type DataType, type Properties, sameType, typeName } from "@millrace/core";
import { joinUri, type ObjectStore, readJson } from "@millrace/storage";
import * as z from "zod";
import { typeNamed } from "../common/declared-types.ts";

/** What a folder's schema file says of a column. It gives a type only for numbers. */
export interface DescribedColumn extends Pick<ColumnSchema, "tags" | "properties"> {
  readonly type: DataType | undefined;
  /** The exact type of a column that Millrace wrote as folders. */
  readonly partitionType?: DataType;
}

const MOST_FOLDERS = 16;

/** In protobuf's JSON, 64-bit numbers are text and zeros are left out. */
function merlinSchema() {
  const Bound = z.coerce.number().default(0);
  const Feature = z.object({
    name: z.string(),
    type: z.string().optional(),
    intDomain: z.object({ name: z.string().optional(), min: Bound, max: Bound }).optional(),
    valueCount: z.object({ min: Bound, max: Bound }).optional(),
    annotation: z
      .object({
        tag: z.array(z.string()).optional(),
        extraMetadata: z.array(z.record(z.string(), z.json())).optional(),
      })
      .optional(),
  });
  return z.object({ feature: z.array(Feature) });
}

function describe(feature: z.output<ReturnType<typeof merlinSchema>>["feature"][number]): DescribedColumn {
  const {
    dtype_item_size: bits,
    is_list: _list,
    is_ragged: _ragged,
    _dims,
    partition_type: partitionType,
    partition_zone: zone,
    ...others
  } = feature.annotation?.extraMetadata?.[0] ?? {};
  const { intDomain: domain, valueCount: counts } = feature;
  const kinds =
    feature.type === "INT"
      ? (["int8", "int16", "int32", "int64"] as const)
      : feature.type === "FLOAT"
        ? (["float32", "float64"] as const)
        : [];
  const kind = kinds.find((name) => name.endsWith(`t${bits}`)) ?? kinds.at(-1);
  const named = typeof partitionType === "string" ? typeNamed(partitionType) : undefined;
  return {
    type: kind && { kind },
    partitionType: named?.kind === "timestamp" && typeof zone === "string" ? { ...named, zone } : named,
    tags: feature.annotation?.tag ?? [],
    properties: { ...others, ...(domain && { domain }), ...(counts?.max && { value_count: counts }) } as Properties,
  };
}

/** Folders that differ only in their zones still name instants. */
const withoutZone = (a?: DataType, b?: DataType) => (a && b && sameType(a, b) ? typeNamed(typeName(a)) : undefined);

/** The columns that every folder's `.merlin/schema.json` describes alike. */
export async function readMerlinColumns(store: ObjectStore, folders: readonly string[]) {
  const columns = new Map<string, DescribedColumn>();
  for (const [at, folder] of folders.slice(0, MOST_FOLDERS).entries()) {
    const uri = joinUri(folder, ".merlin/schema.json");
    // Readers of single objects may not be allowed to look beside them.
    if (!(await store.stat(uri).catch(() => undefined)))
      return { columns: new Map<string, DescribedColumn>(), warnings: [] };
    const parsed = merlinSchema().safeParse(await readJson(store, uri).catch(() => undefined));
    if (!parsed.success)
      return {
        columns: new Map<string, DescribedColumn>(),
        warnings: [`${uri} is damaged, so the columns have no tags.`],
      };
    for (const feature of parsed.data.feature) {
      const [column, known] = [describe(feature), columns.get(feature.name)];
      if (at === 0) columns.set(feature.name, column);
      else if (known && JSON.stringify(known) !== JSON.stringify(column))
        columns.set(feature.name, {
          type: undefined,
          partitionType: withoutZone(known.partitionType, column.partitionType),
          tags: known.tags.filter((tag) => column.tags.includes(tag)),
          properties: {},
        });
    }
  }
  return { columns, warnings: [] };
}

export type MerlinColumns = Awaited<ReturnType<typeof readMerlinColumns>>;
