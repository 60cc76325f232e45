import { dataError, MiB, type MillraceError } from "@millrace/core";

/** Set above what real files have. Past one, a file is refused before anything is allocated for it. */
export const LIMITS = {
  footerBytes: 256 * MiB,
  pageBytes: 1024 * MiB,
  pageHeaderBytes: 16 * MiB,
  nesting: 64,
  decimalDigits: 1000,
} as const;

export const damaged = (finding: string): MillraceError =>
  dataError(`The file is corrupt: ${finding}. Copy or write it again.`);

export const endsEarly = (): MillraceError => damaged("a page ends before its values do");
