import { isUtf8 } from "node:buffer";
import { usageError } from "@millrace/core";

/** By their first bytes, in hexadecimal. */
const OTHER_FORMATS = [
  [/^504b0304/, "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV"],
  [/^d0cf11e0/, "an Excel workbook. Save the sheet as CSV"],
  [/^(425a683.314159|fd377a585a|04224d18)/, "compressed with bzip2, xz or lz4. Unpack it, or use gzip or zstd"],
  [/^.{514}7573746172(00|202000)/, "a tar archive. Unpack it"],
  [/^(fffe0000|0000feff)/, "UTF-32 text. Save it as UTF-8"],
] as const;

/** The encoding of a text that starts with `head`, which ends at `isWhole` or anywhere. Undefined for UTF-8. */
export function detectEncoding(head: Buffer, isWhole: boolean): string | undefined {
  const start = head.toString("latin1", 0, 1024);
  const other = OTHER_FORMATS.find(([magic]) => magic.test(head.toString("hex", 0, 512)));
  if (other) throw usageError(`It is ${other[1]}.`);
  if (/^(\xff\xfe|([^\0]\0){2})/.test(start)) return "utf-16le";
  if (/^(\xfe\xff|(\0[^\0]){2})/.test(start)) return "utf-16be";
  // A stray NUL in a cell does not make a file binary.
  if (start.split("\0").length > 2 + start.length / 100)
    throw usageError("It is neither text nor a format that Millrace reads (Parquet, Arrow IPC, PLINK). Leave it out.");
  // The last character may have been cut.
  const whole = isWhole ? head : head.subarray(0, head.findLastIndex((byte) => byte < 128) + 1);
  if (isUtf8(whole) || start.startsWith("\xef\xbb\xbf")) return undefined;
  // Text with any sound multi-byte character is damaged UTF-8, which the parser reports with its line.
  return /[^\0-\x7f\ufffd]/.test(whole.toString()) ? undefined : "windows-1252";
}
