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

export const bodyOf = (part: Part, attempt: Attempt) => ({
  Body: Readable.from(part.chunks(attempt), { objectMode: false }),
  ContentLength: part.length,
  ContentMD5: part.md5,
});

export interface CopySource {
  readonly CopySource: string;
  readonly CopySourceIfMatch: string;
}

export class MultipartUpload implements Upload {
  readonly #connection: S3Connection;
  readonly #target: { Bucket: string; Key: string; UploadId: string | undefined };
  readonly #parts: CompletedPart[] = [];
  #lastSent: Part | undefined;

  static async start(connection: S3Connection, at: Location, tag: string, { signal }: Attempt) {
    const command = new CreateMultipartUploadCommand({ Bucket: at.bucket, Key: at.key, Metadata: { [TAG]: tag } });
    const { UploadId } = await connection.use(at.bucket, (s3) => s3.send(command, { abortSignal: signal }));
    return new MultipartUpload(connection, at, UploadId);
  }

  private constructor(connection: S3Connection, at: Location, id: string | undefined) {
    this.#connection = connection;
    this.#target = { Bucket: at.bucket, Key: at.key, UploadId: id };
  }

  async send(part: Part, attempt: Attempt): Promise<void> {
    if (part === this.#lastSent) return;
    const PartNumber = this.#parts.length + 1;
    const command = new UploadPartCommand({ ...this.#target, PartNumber, ...bodyOf(part, attempt) });
    const { ETag } = await this.#connection.use(this.#target.Bucket, (s3) =>
      s3.send(command, { abortSignal: attempt.signal }),
    );
    this.#parts[PartNumber - 1] = { PartNumber, ETag };
    this.#lastSent = part;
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
    this.#parts.push({ PartNumber, ETag: CopyPartResult?.ETag });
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
