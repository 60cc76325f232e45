import type { PutObjectCommandInput } from "@aws-sdk/client-s3";
import { GiB, MiB, parseSize, quote, usageError } from "@millrace/core";

/** Enough for an object of 625 GiB. */
const R2_PART_BYTES = 64 * MiB;

export interface S3Settings {
  /** Goes with every request. */
  readonly payer: Pick<PutObjectCommandInput, "RequestPayer">;
  /** Goes with every request that makes an object. */
  readonly encryption: Pick<PutObjectCommandInput, "ServerSideEncryption" | "SSEKMSKeyId">;
  readonly partBytes: number | undefined;
}

/** One of S3 Express's, which refuses Content-MD5, and lists only by a prefix that ends in a slash. */
export const isDirectoryBucket = (bucket: string): boolean => /--xa?-s3$/.test(bucket);

function readEncryption(): S3Settings["encryption"] {
  const key = process.env.MILLRACE_S3_KMS_KEY || undefined;
  const kind = process.env.MILLRACE_S3_ENCRYPTION || (key && "aws:kms");
  if (kind === undefined) return {};
  if (kind !== "AES256" && kind !== "aws:kms" && kind !== "aws:kms:dsse")
    throw usageError(`MILLRACE_S3_ENCRYPTION is ${quote(kind)}. Give AES256, aws:kms or aws:kms:dsse.`);
  if (key && kind === "AES256")
    throw usageError("MILLRACE_S3_KMS_KEY is for MILLRACE_S3_ENCRYPTION=aws:kms, not AES256.");
  return { ServerSideEncryption: kind, SSEKMSKeyId: key };
}

function readPartBytes(): number | undefined {
  const { MILLRACE_S3_PART_SIZE: given, AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL } = process.env;
  // R2 refuses an upload whose parts differ in size.
  const isR2 = /\.r2\.cloudflarestorage\.com\b/.test(AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL || "");
  if (!given) return isR2 ? R2_PART_BYTES : undefined;
  const bytes = parseSize(given, "MILLRACE_S3_PART_SIZE");
  if (bytes < 5 * MiB || bytes > 5 * GiB) throw usageError("MILLRACE_S3_PART_SIZE must be from 5MiB to 5GiB.");
  return bytes;
}

export const readSettings = (): S3Settings => ({
  payer: process.env.MILLRACE_S3_REQUESTER_PAYS === "1" ? { RequestPayer: "requester" } : {},
  encryption: readEncryption(),
  partBytes: readPartBytes(),
});
