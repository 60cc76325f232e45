import { DamagedScratchError, dataError, MiB, MillraceError } from "@millrace/core";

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

/** A task wrote a file with an embedded seal, so whatever is wrong with it has happened since, and a rerun mends it. */
export const asScratchDamage = (error: unknown, uri: string): unknown =>
  error instanceof MillraceError && error.code === "data" ? new DamagedScratchError(uri) : error;

// The numbers by which kernels report damage to a page.
const [ENDS_EARLY, OUT_OF_RANGE] = [1, 2];
export const [BAD_LEVELS, BAD_WIDTH, TOO_LONG] = [3, 4, 5];

const FINDINGS: Readonly<Record<number, string>> = {
  [ENDS_EARLY]: "a page ends before its values do",
  [OUT_OF_RANGE]: "a dictionary index or level is out of range",
  [BAD_LEVELS]: "a page's record of its nulls is incomplete",
  [BAD_WIDTH]: "a page has an impossible bit width",
  [TOO_LONG]: "part of a page is larger than the page",
};

export const pageFailure = (code: number): MillraceError => damaged(FINDINGS[code]);
export const endsEarly = (): MillraceError => pageFailure(ENDS_EARLY);
