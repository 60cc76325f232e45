import { dataError, messageOf, usageError } from "@millrace/core";
import { type Definition, validate } from "@millrace/ops";
import * as z from "zod";

export const FORMAT_VERSION = 1;
export const TABLE_FILE = /^\w*-[0-9a-f]{16}\.parquet$/;

const Count = z.int().min(0);
const Field = z.looseObject({ name: z.string(), type: z.looseObject({ kind: z.string() }) });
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
    throw dataError(`The saved workflow is damaged. ${messageOf(error)} Restore it, or fit the workflow again.`);
  }
}
