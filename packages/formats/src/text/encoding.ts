import { isUtf8 } from "node:buffer";
import { usageError } from "@millrace/core";

const OTHER_FORMATS = [
  [/^PK\x03\x04/, "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV"],
  [/^\xd0\xcf\x11\xe0/, "an Excel workbook. Save the sheet as CSV"],
  [/^(BZh[1-9]1AY|\xfd7zXZ|\x04"M\x18)/, "compressed with bzip2, xz or lz4. Unpack it, or use gzip or zstd"],
  [/^.{257}ustar/s, "a tar archive. Unpack it"],
  [/^(\xff\xfe\0\0|\0\0\xfe\xff)/, "UTF-32 text. Save it as UTF-8"],
] as const;

/** The encoding of a text that starts with `head`, which ends at `isWhole` or anywhere. Undefined for UTF-8. */
export function detectEncoding(head: Buffer, isWhole: boolean): string | undefined {
  const start = head.toString("latin1", 0, 1024);
  const other = OTHER_FORMATS.find(([magic]) => magic.test(start));
  if (other) throw usageError(`It is ${other[1]}.`);
  if (/^(\xff\xfe|([^\0]\0){2})/.test(start)) return "utf-16le";
  if (/^(\xfe\xff|(\0[^\0]){2})/.test(start)) return "utf-16be";
  if (start.includes("\0"))
    throw usageError("It is neither text nor a format that Millrace reads (Parquet, Arrow IPC, PLINK). Leave it out.");
  // The last character may have been cut.
  const whole = isWhole ? head : head.subarray(0, head.findLastIndex((byte) => byte < 128) + 1);
  if (isUtf8(whole) || start.startsWith("\xef\xbb\xbf")) return undefined;
  // Text with any sound multi-byte character is damaged UTF-8, which the parser reports with its line.
  return /[^\0-\x7f\ufffd]/.test(whole.toString()) ? undefined : "windows-1252";
}
