// The values in a manifest: a file's partition, and the bounds of its columns.
import { type DataType, decimalFromBytes, decimalText, MILLISECONDS_PER_DAY, type Value } from "@millrace/core";
import type { BoundsOf, ColumnBounds } from "@millrace/ops";
import type { DataFile, LakeField } from "../common/snapshot.ts";
import type { ById, ManifestEntry } from "./manifests.ts";
import type { PartitionField } from "./metadata.ts";

type Range = readonly [min: Value, max: Value];

const MILLISECONDS_PER_HOUR = 3_600_000;

function isoText(milliseconds: number): string | undefined {
  const text = new Date(milliseconds).toJSON();
  return /^\d{4}-/.test(text) ? text : undefined;
}

/** As a folder's name would spell it. Undefined for values that have no such spelling. */
function partitionText(type: DataType, value: unknown): string | null | undefined {
  if (value === null) return null;
  if (type.kind === "decimal") return decimalText(decimalFromBytes(value as Buffer), type.scale);
  if (type.kind === "date") return isoText(Number(value) * MILLISECONDS_PER_DAY)?.slice(0, 10);
  if (type.kind !== "timestamp") return typeof value === "object" || type.kind === "time" ? undefined : String(value);
  const fraction = ((BigInt(value as bigint) % 1000n) + 1000n) % 1000n;
  const text = isoText(Number((BigInt(value as bigint) - fraction) / 1000n));
  return text?.replace("Z", `${String(fraction).padStart(3, "0")}${type.utc ? "Z" : ""}`);
}

/** The columns that a file is partitioned by as they are. Files that came from Hive do not hold them. */
export function identityPartition(
  spec: readonly PartitionField[],
  values: readonly unknown[],
  columns: ReadonlyMap<number | undefined, LakeField>,
): NonNullable<DataFile["partition"]> {
  return spec.flatMap(({ transform, "source-id": id }, at) => {
    const column = transform === "identity" ? columns.get(id) : undefined;
    const text = column && partitionText(column.type, values[at] ?? null);
    return column && text !== undefined ? [[column.name, text] as const] : [];
  });
}

/** A column that was widened keeps the narrow bounds of its earlier files. */
function boundOf(type: DataType, bytes: Buffer | undefined): Value | undefined {
  if (!bytes) return undefined;
  if (type.kind === "string") return bytes;
  if (type.kind === "decimal") return decimalFromBytes(bytes);
  if (bytes.length !== 4 && bytes.length !== 8) return undefined;
  const isNarrow = bytes.length === 4;
  if (type.kind === "float32" || type.kind === "float64") return isNarrow ? bytes.readFloatLE() : bytes.readDoubleLE();
  if (type.kind === "int32" || type.kind === "date") return isNarrow ? bytes.readInt32LE() : undefined;
  if (type.kind === "int64") return isNarrow ? BigInt(bytes.readInt32LE()) : bytes.readBigInt64LE();
  return type.kind === "timestamp" && !isNarrow ? bytes.readBigInt64LE() : undefined;
}

/** The millisecond at which the period of that number starts. */
const PERIODS = new Map<string, (number: number) => number>([
  ["year", (years) => Date.UTC(1970 + years)],
  ["month", (months) => Date.UTC(1970, months)],
  ["day", (days) => days * MILLISECONDS_PER_DAY],
  ["hour", (hours) => hours * MILLISECONDS_PER_HOUR],
]);

function periodRange({ kind }: DataType, transform: string, number: unknown): Range | undefined {
  const startOf = PERIODS.get(transform);
  // Old writers rounded times before 1970 up.
  if (!startOf || typeof number !== "number" || number < 1 || Number.isNaN(startOf(number + 1))) return undefined;
  const [start, end] = [startOf(number), startOf(number + 1)];
  if (kind === "date") return [start / MILLISECONDS_PER_DAY, end / MILLISECONDS_PER_DAY - 1];
  return kind === "timestamp" ? [BigInt(start) * 1000n, BigInt(end) * 1000n - 1n] : undefined;
}

export const valueFor = <Found>(values: ById<Found>, id: number | undefined): Found | undefined =>
  values?.find(({ key }) => key === id)?.value;

function columnBounds(entry: ManifestEntry, spec: readonly PartitionField[], { id, type }: LakeField): ColumnBounds {
  const nulls = Number(valueFor(entry.null_value_counts, id));
  if (nulls > 0 && nulls === entry.record_count) return { constant: null };
  const [min, max] = [entry.lower_bounds, entry.upper_bounds].map((bounds) => boundOf(type, valueFor(bounds, id)));
  if (min !== undefined && max !== undefined) return { range: [min, max], hasNulls: nulls !== 0 };
  const ranges = spec.map((field, at) =>
    field["source-id"] === id ? periodRange(type, field.transform, entry.partition[at]) : undefined,
  );
  return { range: ranges.find(Boolean), hasNulls: nulls !== 0 };
}

export function boundsOf(
  entry: ManifestEntry,
  spec: readonly PartitionField[],
  columns: readonly LakeField[],
): BoundsOf {
  const bounds = new Map(columns.map((column) => [column.name, columnBounds(entry, spec, column)]));
  return (name) => bounds.get(name);
}
