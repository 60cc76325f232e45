import { eachBlock } from "../text/records.ts";
import { isLineEnd, type TextWindow } from "../text/text-window.ts";

/** Where each kind of file has a number: the sex in a `.fam`, the position in a `.bim`. A header has a word there. */
const KINDS = {
  fam: { fewest: 5, numeric: 4, columns: "family, individual, father, mother, sex and phenotype" },
  bim: { fewest: 5, numeric: -3, columns: "chromosome, id, distance, position and two alleles" },
} as const;

/** Passes on the records of a `.fam` or `.bim` file, some at a time, as their fields. */
export function readSidecar(
  window: TextWindow,
  kind: keyof typeof KINDS,
  take: (records: readonly (readonly string[])[]) => unknown,
): Promise<void> {
  const { fewest, numeric, columns } = KINDS[kind];
  return eachBlock(window, Number.POSITIVE_INFINITY, async () => {
    const { bytes, isFinal } = window;
    const length = isFinal ? bytes.length : bytes.findLastIndex(isLineEnd) + 1;
    window.checkEncoding(length);
    const records = bytes
      .toString("utf8", 0, length)
      .split(/\r\n?|\n/)
      .flatMap((line, at) => {
        const fields = line.trim().split(/[ \t]+/);
        if (fields[0] === "" || fields[0].startsWith("#")) return [];
        if (fields.length >= fewest && /^(-?\d|na$|[mfu]$)/i.test(fields.at(numeric)!)) return [fields];
        const fault = `this is not a line of a .${kind} file, which has no header and gives ${columns}, separated by spaces or tabs.`;
        throw window.faultAt(0, fault, at);
      });
    await take(records);
    return length;
  });
}
