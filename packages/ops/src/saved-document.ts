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
import type { Registry } from "./operator.ts";
import { compile, type Definition, type Program } from "./program.ts";
import { validate } from "./spec/validate.ts";
import type { SavedTable } from "./statistics/statistic.ts";

export const FORMAT_VERSION = 1;
export const TABLE_FILE = /^\w*-[0-9a-f]{16}\.parquet$/;

const RESTORE = "Restore it, or fit the workflow again.";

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
const Table = z.object({
  file: z.string().regex(TABLE_FILE),
  size: Count,
  rows: Count,
  keyBytes: Count,
  fields: z.array(Field).min(1),
});

const Document = z.looseObject({
  spec: z.looseObject({ branches: z.array(z.unknown()) }),
  inputSchema: z.array(Field.extend({ tags: z.array(z.string()), properties: z.looseObject({}) })),
  without: z.array(z.string()).optional(),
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

/** Reads `workflow.json`, refusing one that is damaged or from a newer release. */
export function parseSavedDocument(document: unknown, uri: string) {
  const version = document instanceof Object && "formatVersion" in document ? document.formatVersion : undefined;
  if (version === undefined) throw usageError(`${uri} is not a saved workflow. If it is a spec, fit it first.`);
  if (!Number.isInteger(version) || (version as number) < 1)
    throw dataError(`${uri} is damaged: ${JSON.stringify(version)} is not a format version. ${RESTORE}`);
  if (version !== FORMAT_VERSION) {
    throw usageError(
      `${uri} has format version ${JSON.stringify(version)}, but this release reads version ${FORMAT_VERSION}. Upgrade Millrace.`,
    );
  }
  try {
    const {
      formatVersion: _version,
      writtenBy: _by,
      outputSchema: _derived,
      inputSchema,
      statistics,
      fit,
      ...rest
    } = validate(Document, document, uri);
    return { definition: { ...rest, input: inputSchema, fitted: statistics } as unknown as Definition, fit };
  } catch (error) {
    throw dataError(`The saved workflow is damaged. ${messageOf(error)} ${RESTORE}`);
  }
}

export function tablesOf({ fitted }: Definition): SavedTable[] {
  const tables = Object.values(fitted).flatMap((state) => ("table" in state && state.table) || []);
  return [...new Map(tables.map((table) => [table.file, table])).values()];
}

/** Fails unless a table's SHA-256, in hexadecimal, starts as its name ends. */
export function checkChecksum({ file }: SavedTable, sha256: string, uri: string): void {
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
      const part =
        request.kind === "summary" ? "summary" : request.statistic.result.kind === "fold" ? "folded" : "table";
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
