import {
  dataError,
  FLOAT_KINDS,
  INTEGER_KINDS,
  locate,
  MillraceError,
  messageOf,
  quote,
  suggest,
  usageError,
} from "@millrace/core";
import * as z from "zod";
import { type SavedTable, type TablePart, tableName } from "./graph/statistic.ts";
import { compile, type Definition, type Program } from "./program.ts";
import type { Registry } from "./spec/operator.ts";
import { validate } from "./spec/validate.ts";

const FORMAT_VERSION = 2;
export const TABLE_FILE = /^\w*-[0-9a-f]{16}\.parquet$/;

const RESTORE = "Restore it, or fit the workflow again.";

function documentSchema() {
  const Count = z.int().min(0);
  const SIMPLE_KINDS = [...INTEGER_KINDS, ...FLOAT_KINDS, "float16", "bool", "string", "binary", "date", "null"];
  const Type: z.ZodType = z.lazy(() =>
    z.discriminatedUnion("kind", [
      z.looseObject({ kind: z.enum(SIMPLE_KINDS) }),
      z.looseObject({ kind: z.enum(["timestamp", "time"]), unit: z.enum(["ms", "us", "ns"]) }),
      z.looseObject({ kind: z.literal("decimal"), precision: Count, scale: z.int() }),
      z.looseObject({ kind: z.literal("fixedBinary"), size: Count }),
      z.looseObject({ kind: z.literal("list"), element: Type }),
      z.looseObject({ kind: z.literal("struct"), fields: z.array(Field) }),
    ]),
  );
  const Field = z.looseObject({ name: z.string(), type: Type });
  const Part = z.object({ file: z.string().regex(TABLE_FILE), size: Count, rows: Count });
  const Columns = z.object({ keyBytes: Count, fields: z.array(Field).min(1) });
  const Table = z.union([
    Columns.extend({ rows: Count, parts: z.array(Part).min(1) }),
    // Format 1 has one file for each table.
    Columns.extend(Part.shape).transform(({ file, size, rows, ...columns }) => ({
      ...columns,
      rows,
      parts: [{ file, size, rows }],
    })),
  ]);

  return z.looseObject({
    spec: z.looseObject({ branches: z.array(z.unknown()) }),
    inputSchema: z.array(Field.extend({ tags: z.array(z.string()), properties: z.looseObject({}) })),
    without: z.array(z.string()).optional(),
    declaredPlugins: z.array(z.object({ name: z.string(), version: z.string() })).optional(),
    lineage: z.array(z.string()).min(1).optional(),
    fit: z.looseObject({
      rows: Count,
      inputs: z.array(z.looseObject({ uri: z.string(), size: Count, version: z.string() })),
      fixed: z.array(z.string()).optional(),
    }),
    statistics: z.record(
      z.string(),
      z.union([
        z.looseObject({ valueCount: Count, missingCount: Count, leftOutCount: Count, table: Table.optional() }),
        z.strictObject({ summary: z.json() }),
      ]),
    ),
  });
}

/** Built on first use, which a worker thread never comes to. */
const Document = z.lazy(documentSchema);

/** The checksum of `workflow.json` is that of its bytes with these in place of the checksum's own digits. */
const BLANK_CHECKSUM = "0".repeat(64);

export async function sha256Of(bytes: ArrayBuffer | Uint8Array): Promise<string> {
  if (!crypto.subtle)
    throw usageError("Checking a workflow's files needs a secure context. Serve the page over HTTPS.");
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes as BufferSource));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** The bytes of `workflow.json`, in the current format. */
export function writeSavedDocument(contents: object, sha256: (bytes: Uint8Array) => string): Uint8Array {
  const text = `${JSON.stringify({ formatVersion: FORMAT_VERSION, checksum: BLANK_CHECKSUM, ...contents }, null, 1)}\n`;
  const encoder = new TextEncoder();
  const bytes = encoder.encode(text);
  bytes.set(encoder.encode(sha256(bytes)), text.indexOf(BLANK_CHECKSUM));
  return bytes;
}

async function matchesChecksum(bytes: Uint8Array, text: string, checksum: unknown): Promise<boolean> {
  if (typeof checksum !== "string") return false;
  // Only ASCII comes before it, so its place in the text is its place in the bytes.
  const at = text.indexOf(checksum);
  return checksum === (await sha256Of(Uint8Array.from(bytes).fill(0x30, at, at + BLANK_CHECKSUM.length)));
}

function parseJson(text: string, uri: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw dataError(`${uri} is not valid JSON: ${messageOf(error)}`);
  }
}

/** Reads `workflow.json`, refusing one that is damaged or from a newer release. */
export async function readSavedDocument(bytes: Uint8Array, uri: string) {
  const text = new TextDecoder().decode(bytes);
  const document = parseJson(text, uri);
  const version = document instanceof Object && "formatVersion" in document ? document.formatVersion : undefined;
  if (version === undefined) throw usageError(`${uri} is not a saved workflow. If it is a spec, fit it first.`);
  if (!Number.isInteger(version) || (version as number) < 1)
    throw dataError(`${uri} is damaged: ${JSON.stringify(version)} is not a format version. ${RESTORE}`);
  if ((version as number) > FORMAT_VERSION) {
    throw usageError(
      `${uri} has format version ${JSON.stringify(version)}, but this release reads versions up to ${FORMAT_VERSION}. Upgrade Millrace.`,
    );
  }
  const { checksum } = document as { checksum?: unknown };
  if ((version !== 1 || checksum !== undefined) && !(await matchesChecksum(bytes, text, checksum))) {
    const cause = text.includes("\r\n")
      ? "its line endings were changed, as Git may do"
      : "it is damaged or was edited";
    throw dataError(`${uri} does not match its checksum: ${cause}. ${RESTORE}`);
  }
  try {
    const {
      formatVersion: _version,
      checksum: _checksum,
      writtenBy: _by,
      outputSchema: _derived,
      inputSchema,
      statistics,
      fit,
      ...rest
    } = validate(Document, document, uri);
    const definition = { ...rest, input: inputSchema, fitted: statistics } as unknown as Definition;
    const hasDecimals = JSON.stringify([definition.input, definition.sides]).includes('"kind":"decimal"');
    return {
      definition: version === 1 && hasDecimals ? { ...definition, numericOmitsDecimals: true } : definition,
      fit,
    };
  } catch (error) {
    throw dataError(`The saved workflow is damaged. ${messageOf(error)} ${RESTORE}`);
  }
}

export function tablesOf({ fitted }: Definition): SavedTable[] {
  const tables = Object.values(fitted).flatMap((state) => ("table" in state && state.table) || []);
  return [...new Map(tables.map((table) => [tableName(table), table])).values()];
}

/** The files under `vocabularies/`, each once. */
export const tableParts = (definition: Definition): TablePart[] => [
  ...new Map(tablesOf(definition).flatMap(({ parts }) => parts.map((part) => [part.file, part]))).values(),
];

/** Fails unless a part's SHA-256, in hexadecimal, starts as its name ends. */
export function checkChecksum({ file }: TablePart, sha256: string, uri: string): void {
  if (!file.endsWith(`-${sha256.slice(0, 16)}.parquet`))
    throw dataError(`${uri} does not match its checksum: it is damaged or was changed. ${RESTORE}`);
}

export const missingTable = (uri: string): MillraceError =>
  dataError(`${uri} is missing. Copy the whole folder of a saved workflow.`);

/** Plans a saved definition, refusing one that needs an absent plugin or whose statistics do not suit its spec. */
export function compileSaved(registry: Registry, definition: Definition, uri: string): Program {
  try {
    const program = compile(registry, definition);
    for (const request of program.requests.values()) {
      const state = definition.fitted[request.id] ?? {};
      const isFolded = request.kind === "keyed" && request.statistic.result.kind === "fold";
      const part = request.kind === "summary" ? "summary" : isFolded ? "folded" : "table";
      if (!(part in state)) throw dataError(`It is damaged: it lacks the statistics of ${request.label}. ${RESTORE}`);
    }
    for (const { label } of program.stores.values())
      throw dataError(`It is damaged: it lacks the table of ${label}. ${RESTORE}`);
    return program;
  } catch (error) {
    throw locate(error instanceof MillraceError ? error : dataError(`It is damaged. ${RESTORE}`), uri);
  }
}

/** The inputs that a definition does without, once these join them. */
export function droppedInputs({ input, without = [] }: Definition, columns: string | readonly string[]): string[] {
  const names = input.map(({ name }) => name);
  const unknown = [columns].flat().find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw usageError(`The workflow has no input ${quote(unknown)} to do without. ${suggest(unknown, names)}`);
  return [...new Set([without, columns].flat())];
}
