// Parquet has no list of a fixed size, so writers note such sizes in the footer's metadata.
import type { DataType, Field } from "@millrace/core";
import { FlatTable } from "../arrow/flat-table.ts";
import { ARROW } from "../arrow/library.ts";

/** Ours is not ARROW:schema, because pyarrow cannot read a missing row of a list that it knows to be fixed. */
const OUR_KEY = "millrace.listSizes";
const ARROW_KEY = "ARROW:schema";

/** What is noted of a type and of those inside it. */
interface Sizes {
  readonly size?: unknown;
  child(at: number): Sizes | undefined;
}

type Noted = readonly [size: number | null, ...children: Noted[]];

const childrenOf = (type: DataType): DataType[] =>
  type.kind === "list" ? [type.element] : type.kind === "struct" ? type.fields.map((field) => field.type) : [];

const isSized = (type: DataType): type is DataType & { size: number } =>
  type.kind === "list" && type.size !== undefined;
const hasSizes = (type: DataType): boolean => isSized(type) || childrenOf(type).some(hasSizes);
const note = (type: DataType): Noted => [isSized(type) ? type.size : null, ...childrenOf(type).map(note)];

export function noteListSizes(fields: readonly Field[]): Record<string, string> {
  const root: DataType = { kind: "struct", fields };
  return hasSizes(root) ? { [OUR_KEY]: JSON.stringify(note(root)) } : {};
}

const ourSizes = (noted: Noted | undefined): Sizes | undefined =>
  noted && { size: noted[0], child: (at) => ourSizes(noted[at + 1] as Noted) };

/** Three fields of a FlatBuffer are not worth the 0.2 s that Arrow's library takes to load on every thread. */
function arrowSizes(base64: string): Sizes {
  const bytes = Buffer.from(base64, "base64");
  const holding = (children: readonly FlatTable[], size?: number): Sizes => ({
    size,
    child(at) {
      const field = children[at];
      const isFixed = field?.integer(2, 1) === ARROW.fixedList;
      return field && holding(field.tables(5), isFixed ? field.table(3)?.integer(0, 4) : undefined);
    },
  });
  return holding(new FlatTable(bytes, bytes.readInt32LE(0) === -1 ? 8 : 4).table(2)?.tables(1) ?? []);
}

function sized(type: DataType, sizes: Sizes | undefined): DataType {
  if (type.kind === "struct")
    return {
      ...type,
      fields: type.fields.map((field, at) => ({ ...field, type: sized(field.type, sizes?.child(at)) })),
    };
  if (type.kind !== "list") return type;
  const size = Number.isInteger(sizes?.size) && (sizes!.size as number) > 0 ? (sizes!.size as number) : undefined;
  return { ...type, element: sized(type.element, sizes?.child(0)), ...(size && { size }) };
}

/** The fields with the sizes that the metadata gives their lists. Rows are checked against them as they are read. */
export function withListSizes<F extends Field>(
  fields: readonly F[],
  metadata: ReadonlyMap<string, string>,
): readonly F[] {
  const [ours, arrow] = [metadata.get(OUR_KEY), metadata.get(ARROW_KEY)];
  if (!(ours || arrow) || fields.every(({ type }) => childrenOf(type).length === 0)) return fields;
  try {
    const root = ours ? ourSizes(JSON.parse(ours)) : arrowSizes(arrow!);
    return fields.map((field, at) => ({ ...field, type: sized(field.type, root?.child(at)) }));
  } catch {
    // The note is only a hint: without it, the lists have the same values.
    return fields;
  }
}
