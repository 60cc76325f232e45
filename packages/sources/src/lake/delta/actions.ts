// Reads the actions of commits and checkpoints, whether they are lines of JSON or rows of Parquet.
import {
  type DataType,
  dataError,
  INT64,
  loadAhead,
  MiB,
  STRING,
  type Value,
  type ValueRecord,
  valueAt,
} from "@millrace/core";
import { Scanner } from "@millrace/engine";
import { createArena } from "@millrace/kernels";
import { joinUri, type ObjectInfo, type ObjectStore, schemeOf } from "@millrace/storage";
import * as z from "zod";
import { absoluteUri } from "../common/locations.ts";
import { mapOf, namedField, structOf } from "../common/map-columns.ts";
import {
  checkShape,
  FILES_AHEAD,
  type OpenedFile,
  openPieces,
  parseDocument,
  requireFile,
  scanFile,
} from "../common/metadata-files.ts";
import { LOG_FOLDER, type LogSegment } from "./log-files.ts";

/** For the pages and batches of a checkpoint. Little of it is touched. */
const ARENA_BYTES = 96 * MiB;

const Count = z.int().min(0);
const Texts = z.record(z.string(), z.string().nullable());

const VectorEntry = z.object({
  storageType: z.enum(["u", "p", "i"]),
  pathOrInlineDv: z.string(),
  offset: Count.nullish(),
  sizeInBytes: Count,
  cardinality: Count,
});
export type VectorEntry = z.output<typeof VectorEntry>;

const FileAction = z.object({
  path: z.string().min(1),
  dataChange: z.boolean().nullish(),
  deletionVector: VectorEntry.nullish(),
});

const Action = z.object({
  add: FileAction.extend({ size: Count, partitionValues: Texts.nullish(), stats: z.string().nullish() }).nullish(),
  remove: FileAction.nullish(),
  sidecar: z.object({ path: z.string() }).nullish(),
  protocol: z.object({ minReaderVersion: Count, readerFeatures: z.array(z.string()).nullish() }).nullish(),
  metaData: z
    .object({
      id: z.string(),
      format: z.object({ provider: z.string() }).nullish(),
      schemaString: z.string().nullish(),
      partitionColumns: z.array(z.string()).nullish(),
      configuration: Texts.nullish(),
    })
    .nullish(),
});
export type Action = z.output<typeof Action>;
export type Add = NonNullable<Action["add"]>;
export type Protocol = NonNullable<Action["protocol"]>;
export type Metadata = NonNullable<Action["metaData"]>;

const struct = (fields: Record<string, DataType>) =>
  structOf(Object.entries(fields).map(([name, type]) => ({ name, type })));
const STRINGS: DataType = { kind: "list", element: STRING };

/** A checkpoint's removals only record what may be vacuumed, so they are not read. */
const CHECKPOINT_COLUMNS = Object.entries({
  add: struct({
    path: STRING,
    size: INT64,
    partitionValues: mapOf(STRING, STRING),
    stats: STRING,
    deletionVector: struct({
      storageType: STRING,
      pathOrInlineDv: STRING,
      offset: INT64,
      sizeInBytes: INT64,
      cardinality: INT64,
    }),
  }),
  sidecar: struct({ path: STRING }),
  protocol: struct({ minReaderVersion: INT64, readerFeatures: STRINGS }),
  metaData: struct({
    id: STRING,
    format: struct({ provider: STRING }),
    schemaString: STRING,
    partitionColumns: STRINGS,
    configuration: mapOf(STRING, STRING),
  }),
}).map(([name, type]) => namedField({ name, type }));

/** The value as a commit's JSON would have it. */
function asJson(type: DataType, value: Value): unknown {
  if (value === null || typeof value !== "object") return typeof value === "bigint" ? Number(value) : value;
  if (type.kind === "struct")
    return Object.fromEntries(type.fields.map(({ name, type }) => [name, asJson(type, (value as ValueRecord)[name])]));
  const isMap = type.kind === "list" && type.map;
  return isMap ? Object.fromEntries((value as ValueRecord[]).map((entry) => [entry.key, entry.value])) : value;
}

/** The log's paths are URIs, relative to `folder` unless they are absolute. */
export function locationIn(folder: string, path: string): string {
  try {
    const decoded = decodeURIComponent(path);
    return schemeOf(path) || /^(file:)?\//.test(path) ? absoluteUri(decoded) : joinUri(folder, decoded);
  } catch {
    throw dataError(`The log of ${folder} has the path ${JSON.stringify(path)}, which is not a valid URI.`);
  }
}

/** Not by `readline`, which in newer Nodes also ends a line at U+2028, as the bounds of a string column may hold. */
async function visitLines({ uri, pieces }: OpenedFile, visit: (action: Action) => void): Promise<void> {
  const visitLine = (line: string) => {
    if (line.trim() !== "") visit(checkShape(Action, parseDocument(line, uri), uri));
  };
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of pieces) {
    const lines = decoder.decode(piece, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    lines.forEach(visitLine);
  }
  visitLine(rest + decoder.decode());
}

async function visitRows(scanner: Scanner, file: ObjectInfo, visit: (action: Action) => void): Promise<void> {
  for await (const { rows, columns } of scanFile(scanner, file, CHECKPOINT_COLUMNS)) {
    for (let row = 0; row < rows; row++) {
      const entries = CHECKPOINT_COLUMNS.map(({ name, type }, at) => [name, asJson(type, valueAt(columns[at], row))]);
      visit(checkShape(Action, Object.fromEntries(entries), file.uri));
    }
  }
}

/** Shows `visit` every action in order, with the number of its commit, or -1 in a checkpoint. */
export async function visitActions(
  store: ObjectStore,
  root: string,
  { checkpoint, commits }: Pick<LogSegment, "checkpoint" | "commits">,
  visit: (action: Action, commit: number) => void,
): Promise<void> {
  if (checkpoint.length > 0) {
    await using scanner = new Scanner(store, createArena(ARENA_BYTES));
    const sidecars: string[] = [];
    const visitCheckpoint = (action: Action) => {
      if (action.sidecar) sidecars.push(locationIn(joinUri(root, LOG_FOLDER, "_sidecars"), action.sidecar.path));
      else visit({ ...action, remove: undefined }, -1);
    };
    for (const part of checkpoint) {
      if (part.uri.endsWith(".json")) await visitLines(await openPieces(store, part), visitCheckpoint);
      else await visitRows(scanner, part, visitCheckpoint);
    }
    for (const uri of [...sidecars])
      await visitRows(scanner, await requireFile(store, uri, "a checkpoint's sidecar"), visitCheckpoint);
  }
  const open = async (commit: (typeof commits)[number]) => [await openPieces(store, commit), commit.number] as const;
  for await (const [file, number] of loadAhead(commits, FILES_AHEAD, open))
    await visitLines(file, (action) => visit(action, number));
}
