import { Readable } from "node:stream";
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  UploadPartCommand,
  UploadPartCopyCommand,
} from "@aws-sdk/client-s3";
import { type Location, TAG, type Upload } from "../remote/backend.ts";
import type { Part } from "../remote/part.ts";
import type { Attempt } from "../remote/retry.ts";
import type { S3Connection } from "./connection.ts";
import { isDirectoryBucket } from "./settings.ts";

export const bodyOf = (bucket: string, part: Part, attempt: Attempt) => ({
  Body: Readable.from(part.chunks(attempt), { objectMode: false }),
  ContentLength: part.length,
  ...(isDirectoryBucket(bucket) ? { ChecksumCRC32: part.crc32(attempt) } : { ContentMD5: part.md5 }),
});

export interface CopySource {
  readonly CopySource: string;
  readonly CopySourceIfMatch: string;
}

export class MultipartUpload implements Upload {
  readonly #connection: S3Connection;
  readonly #target: { Bucket: string; Key: string; UploadId: string | undefined };
  readonly #parts: CompletedPart[] = [];

  static async start(connection: S3Connection, at: Location, tag: string, { signal }: Attempt) {
    const command = new CreateMultipartUploadCommand({
      ...connection.settings.payer,
      ...connection.settings.encryption,
      Bucket: at.bucket,
      Key: at.key,
      Metadata: { [TAG]: tag },
      ChecksumAlgorithm: isDirectoryBucket(at.bucket) ? "CRC32" : undefined,
    });
    const { UploadId } = await connection.use(at.bucket, (s3) => s3.send(command, { abortSignal: signal }));
    return new MultipartUpload(connection, at, UploadId);
  }

  private constructor(connection: S3Connection, at: Location, id: string | undefined) {
    this.#connection = connection;
    this.#target = { ...connection.settings.payer, Bucket: at.bucket, Key: at.key, UploadId: id };
  }

  async send(part: Part, attempt: Attempt): Promise<void> {
    const PartNumber = part.number;
    if (this.#parts[PartNumber - 1]) return;
    const command = new UploadPartCommand({
      ...this.#target,
      PartNumber,
      ...bodyOf(this.#target.Bucket, part, attempt),
    });
    const { ETag } = await this.#connection.use(this.#target.Bucket, (s3) =>
      s3.send(command, { abortSignal: attempt.signal }),
    );
    this.#parts[PartNumber - 1] = { PartNumber, ETag, ChecksumCRC32: command.input.ChecksumCRC32 };
  }

  /** Makes bytes `start` to `end - 1` of another object the next part. */
  async copy(source: CopySource, start: number, end: number, attempt: Attempt): Promise<void> {
    const PartNumber = this.#parts.length + 1;
    const CopySourceRange = `bytes=${start}-${end - 1}`;
    const command = new UploadPartCopyCommand({ ...this.#target, ...source, PartNumber, CopySourceRange });
    attempt.bePatient();
    const { CopyPartResult } = await this.#connection.use(this.#target.Bucket, (s3) =>
      s3.send(command, { abortSignal: attempt.signal }),
    );
    this.#parts.push({
      PartNumber,
      ETag: CopyPartResult?.ETag,
      ChecksumCRC32: isDirectoryBucket(this.#target.Bucket) ? CopyPartResult?.ChecksumCRC32 : undefined,
    });
  }

  async finish(part: Part | undefined, attempt: Attempt): Promise<string> {
    if (part) await this.send(part, attempt);
    const command = new CompleteMultipartUploadCommand({ ...this.#target, MultipartUpload: { Parts: this.#parts } });
    attempt.bePatient();
    const { ETag } = await this.#connection.use(this.#target.Bucket, (s3) =>
      s3.send(command, { abortSignal: attempt.signal }),
    );
    return ETag!;
  }

  async abort({ signal }: Attempt): Promise<void> {
    const command = new AbortMultipartUploadCommand(this.#target);
    await this.#connection.use(this.#target.Bucket, (s3) => s3.send(command, { abortSignal: signal }));
  }
}
