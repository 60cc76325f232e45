// A page's checksum leaves out its header and the file's footer. A seal covers those, so that no byte is left out.

/**
 * Where a file keeps the checksums of its page headers. An `embedded` seal has them in the footer. A `detached` one
 * leaves the file's bytes as they would be without it, for a file that may be saved.
 */
export type Sealing = "embedded" | "detached";

/** What the writer of a sealed file returns, and its readers must be given. */
export interface Seal {
  /** The CRC-32 of the footer. */
  readonly footer: number;
  /** If it is detached: the CRC-32 of each page's header, for each chunk in the order of the file. */
  readonly headers?: readonly (readonly number[])[];
}

/** The key of an embedded seal's checksums in a chunk's metadata. */
export const HEADER_CHECKSUMS = "millrace.header-checksums";

export const isEmbedded = (seal: Seal | undefined): boolean => seal !== undefined && seal.headers === undefined;
