import { formatSize, KiB, MiB, messageOf, usageError } from "@millrace/core";
import { MemoryBudget } from "@millrace/engine";
import { encodingOf, UNICODE_ENCODINGS } from "@millrace/formats";
import { readBytes, storage } from "@millrace/storage";
import { isInteger, parse } from "lossless-json";

const MOST_SPEC_BYTES = 16 * MiB;
/** The YAML parser takes hundreds of times a text's size. That matters for a generated spec, which is mostly JSON. */
const LEAST_LARGE_SPEC_BYTES = 32 * KiB;
/** What a byte of YAML takes while it is parsed, or later as a part of the job, whichever is more. */
const YAML_FACTOR = 400;

function decode(bytes: Uint8Array, uri: string): string {
  const encoding = encodingOf(bytes, true, UNICODE_ENCODINGS);
  if (!encoding) throw usageError(`${uri} is not UTF-8 text. Save the spec as UTF-8.`);
  return new TextDecoder(encoding).decode(bytes);
}

/** Undefined if it is not JSON. The YAML parser then reads it, or says what is wrong with it. */
function asJson(text: string): unknown {
  try {
    return parse(text, null, (digits) => (isInteger(digits) ? BigInt(digits) : Number(digits)));
  } catch {
    return undefined;
  }
}

/** Reads YAML or JSON. Large integers keep every digit, and a key given twice is an error. */
export async function readSpecFile(uri: string, memoryBytes: number): Promise<unknown> {
  const info = await storage.stat(uri);
  if (!info) throw usageError(`There is no spec or saved workflow at ${uri}. Check the path.`);
  if (info.size > MOST_SPEC_BYTES)
    throw usageError(
      `${uri} has ${formatSize(info.size)}, past the limit of ${formatSize(MOST_SPEC_BYTES)} for a spec.`,
    );
  const text = decode((await readBytes(storage, uri))!, uri).replace(/\r\n?/g, "\n");
  if (text.trim() === "")
    throw usageError(`${uri} is empty. A spec lists "branches", each with its "columns" and "ops".`);
  const json = asJson(text);
  if (json !== undefined) return json;
  if (info.size >= LEAST_LARGE_SPEC_BYTES) {
    const parser = {
      owner: "its spec, which takes less as JSON",
      processBytes: YAML_FACTOR * info.size,
      threadBytes: 0,
    };
    new MemoryBudget(memoryBytes, [parser]).threadsUpTo(1);
  }
  const { default: yaml } = await import("yaml");
  try {
    return yaml.parse(text, { intAsBigInt: true, merge: true, logLevel: "error" });
  } catch (error) {
    throw usageError(`${uri} is not valid YAML or JSON: ${messageOf(error).trimEnd()}`);
  }
}
