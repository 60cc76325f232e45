import { formatSize, MiB, messageOf, usageError } from "@millrace/core";
import { encodingOf, UNICODE_ENCODINGS } from "@millrace/formats";
import { readBytes, storage } from "@millrace/storage";

const MOST_SPEC_BYTES = 16 * MiB;

function decode(bytes: Uint8Array, uri: string): string {
  const encoding = encodingOf(bytes, true, UNICODE_ENCODINGS);
  if (!encoding) throw usageError(`${uri} is not UTF-8 text. Save the spec as UTF-8.`);
  return new TextDecoder(encoding).decode(bytes);
}

/** Reads YAML or JSON. Large integers keep every digit, and a key given twice is an error. */
export async function readSpecFile(uri: string): Promise<unknown> {
  const info = await storage.stat(uri);
  if (!info) throw usageError(`There is no spec or saved workflow at ${uri}. Check the path.`);
  if (info.size > MOST_SPEC_BYTES)
    throw usageError(
      `${uri} has ${formatSize(info.size)}, past the limit of ${formatSize(MOST_SPEC_BYTES)} for a spec.`,
    );
  const text = decode((await readBytes(storage, uri))!, uri).replace(/\r\n?/g, "\n");
  if (text.trim() === "")
    throw usageError(`${uri} is empty. A spec lists "branches", each with its "columns" and "ops".`);
  const { default: yaml } = await import("yaml");
  try {
    return yaml.parse(text, { intAsBigInt: true, merge: true, logLevel: "error" });
  } catch (error) {
    throw usageError(`${uri} is not valid YAML or JSON: ${messageOf(error).trimEnd()}`);
  }
}
