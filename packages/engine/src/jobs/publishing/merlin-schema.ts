import {
  type ColumnSchema,
  type DataType,
  elementType,
  integerBits,
  isFloat,
  isInteger,
  type Schema,
  typeName,
} from "@millrace/core";

export const MERLIN_SCHEMA_PATH = ".merlin/schema.json";

function itemBits(type: DataType): number | undefined {
  if (isInteger(type)) return integerBits(type.kind);
  return isFloat(type) ? Number(type.kind.slice("float".length)) : undefined;
}

/** In protobuf's JSON, 64-bit numbers are text and zeros are left out. */
const int64 = (value: number | undefined) => (value ? String(value) : undefined);

function feature({ name, type, tags, properties }: ColumnSchema, isPartition: boolean) {
  const { domain, value_count: counted, ...others } = properties;
  const item = elementType(type);
  const isList = type.kind === "list";
  const lengths = isList && type.size !== undefined ? { min: type.size, max: type.size } : counted;
  const isFixed = lengths !== undefined && lengths.min === lengths.max;
  const listDimension = isFixed ? lengths.max : [lengths?.min ?? 0, lengths?.max ?? null];
  return {
    name,
    type: isInteger(item) ? "INT" : isFloat(item) ? "FLOAT" : undefined,
    intDomain: domain && {
      name: domain.name,
      min: int64(domain.min),
      max: int64(domain.max),
      isCategorical: tags.includes("categorical") || undefined,
    },
    valueCount: isList ? { min: int64(lengths?.min), max: int64(lengths?.max) } : undefined,
    annotation: {
      tag: tags.length > 0 ? tags : undefined,
      extraMetadata: [
        {
          ...others,
          partition_type: isPartition ? typeName(type) : undefined,
          // Apart from the type's name, so that a reader that knows no zones still gets the right instants.
          partition_zone: isPartition && type.kind === "timestamp" ? type.zone : undefined,
          dtype_item_size: itemBits(item),
          is_list: isList,
          is_ragged: isList && !isFixed,
          _dims: [[0, null], ...(isList ? [listDimension] : [])],
        },
      ],
    },
  };
}

/** A schema as the Merlin libraries read it. Folder names have no types, so those of partition columns are added. */
export const toMerlinSchema = (schema: Schema, partitionBy: readonly string[] = []) => ({
  feature: schema.map((column) => feature(column, partitionBy.includes(column.name))),
});
