import { usageError } from "@millrace/core";

/** By their first bytes, in hexadecimal. */
const OTHER_FORMATS = [
  [/^504b0304/, "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV"],
  [/^d0cf11e0/, "an Excel workbook. Save the sheet as CSV"],
  [/^(425a683.314159|fd377a585a|04224d18)/, "compressed with bzip2, xz or lz4. Unpack it, or use gzip or zstd"],
  [/^.{514}7573746172(00|202000)/, "a tar archive. Unpack it"],
  [/^(fffe0000|0000feff)/, "UTF-32 text. Save it as UTF-8"],
] as const;

/** What programs save text in when nobody chooses. The last takes any bytes. */
export const UNICODE_ENCODINGS = ["utf-8", "utf-16le", "utf-16be"] as const;
export const WESTERN_ENCODING = "windows-1252";

/** In bytes that are read as Latin-1. */
export const UTF8_CHARACTER = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}/;

function isTextIn(encoding: string, head: Uint8Array, isWhole: boolean): boolean {
  try {
    // Node 20 reads windows-1252 as Latin-1 unless it is streaming.
    const stream = !isWhole || encoding === WESTERN_ENCODING;
    const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(head, { stream });
    // UTF-16 takes nearly any bytes, but only its own have a byte order mark or ASCII. A stray NUL in a cell is no matter.
    if (encoding.startsWith("utf-16")) return /^\ufeff|^[\t-~]{2}|[\t-~]\r?\n[\t-~]/.test(text);
    const start = text.slice(0, 1024);
    return !/^(.\0.\0|\0.\0.)/s.test(start) && start.split("\0").length <= 2 + start.length / 100;
  } catch {
    return false;
  }
}

/** The first of the encodings in which `TextDecoder` takes the start of a file for text. */
export const encodingOf = (head: Uint8Array, isWhole: boolean, among: readonly string[]): string | undefined =>
  among.find((encoding) => isTextIn(encoding, head, isWhole));

/** The encoding of a table that starts with `head`, which ends at `isWhole` or anywhere. */
export function tableEncoding(head: Buffer, isWhole: boolean): string {
  const other = OTHER_FORMATS.find(([magic]) => magic.test(head.toString("hex", 0, 512)));
  if (other) throw usageError(`It is ${other[1]}.`);
  const encoding = encodingOf(head, isWhole, [...UNICODE_ENCODINGS, WESTERN_ENCODING]);
  // UTF-8 with a stray byte stays UTF-8, so that the reader names the line.
  if (encoding === WESTERN_ENCODING && UTF8_CHARACTER.test(head.toString("latin1"))) return "utf-8";
  if (encoding) return encoding;
  throw usageError("It is neither text nor a format that Millrace reads (Parquet, Arrow IPC, PLINK). Leave it out.");
}
