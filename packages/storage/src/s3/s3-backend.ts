import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import {
  CopyObjectCommand,
  DeleteObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import { GiB } from "@millrace/core";
import { type Backend, type Location, TAG } from "../remote/backend.ts";
import { hasStatus, RequestError } from "../remote/retry.ts";
import { S3Connection } from "./connection.ts";
import { bodyOf, MultipartUpload } from "./multipart-upload.ts";
import { isDirectoryBucket } from "./settings.ts";

/** An object's version is its ETag. S3 copies at most 5 GiB in one call, so larger objects go in parts. */
export function s3Backend(copyPartBytes = 2 * GiB): Backend {
  const connection = new S3Connection();
  const { payer, encryption, partBytes } = connection.settings;
  const named = ({ bucket, key }: Location) => ({ ...payer, Bucket: bucket, Key: key });

  /** The answer to a HEAD request has no body, so a GET is asked why it was refused. */
  async function explain(refusal: unknown, at: Location, abortSignal: AbortSignal): Promise<never> {
    if (!hasStatus(refusal, 400, 403)) throw refusal;
    const command = new GetObjectCommand({ ...named(at), Range: "bytes=0-0" });
    const { Body } = await connection
      .use(at.bucket, (s3) => s3.send(command, { abortSignal }))
      .catch((error: unknown) => Promise.reject(hasStatus(error, 400, 403) ? error : refusal));
    (Body as Readable).destroy();
    throw refusal;
  }

  return {
    partBytes,
    takesPartsInAnyOrder: true,
    credentialsAdvice:
      "Check the credentials (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or a role) and what they allow. For a public bucket, set MILLRACE_S3_ANONYMOUS=1.",

    async head(at, { signal }) {
      const command = new HeadObjectCommand(named(at));
      const head = await connection
        .use(at.bucket, (s3) => s3.send(command, { abortSignal: signal }))
        .catch((error: unknown) => explain(error, at, signal));
      return { key: at.key, size: head.ContentLength!, version: head.ETag!, tag: head.Metadata?.[TAG] };
    },

    async list(at, page, { signal }) {
      const Prefix = isDirectoryBucket(at.bucket) ? at.key.replace(/[^/]*$/, "") : at.key;
      const command = new ListObjectsV2Command({ ...payer, Bucket: at.bucket, Prefix, ContinuationToken: page });
      const listing = await connection.use(at.bucket, (s3) => s3.send(command, { abortSignal: signal }));
      return {
        entries: (listing.Contents ?? [])
          .filter(({ Key }) => Key!.startsWith(at.key))
          .map(({ Key, Size, ETag }) => ({ key: Key!, size: Size!, version: ETag! })),
        next: listing.NextContinuationToken,
      };
    },

    async get(at, version, { offset, length }, { signal }) {
      const Range = `bytes=${offset}-${offset + length - 1}`;
      const command = new GetObjectCommand({ ...named(at), Range, IfMatch: version });
      const { Body, ContentRange } = await connection.use(at.bucket, (s3) => s3.send(command, { abortSignal: signal }));
      const body = Body as Readable;
      // An unread body would keep its socket from every later request.
      signal.addEventListener("abort", () => body.destroy());
      return { body, contentRange: ContentRange };
    },

    async put(at, part, { tag, ifAbsent }, attempt) {
      const command = new PutObjectCommand({
        ...named(at),
        ...encryption,
        ...bodyOf(at.bucket, part, attempt),
        Metadata: { [TAG]: tag },
        IfNoneMatch: ifAbsent ? "*" : undefined,
      });
      return (await connection.use(at.bucket, (s3) => s3.send(command, { abortSignal: attempt.signal }))).ETag!;
    },

    startUpload: (at, tag, attempt) => MultipartUpload.start(connection, at, tag, attempt),

    async copy(from, { size, version }, to, attempt) {
      const path = `${from.bucket}/${from.key}`.split("/").map(encodeURIComponent).join("/");
      const source = { CopySource: path, CopySourceIfMatch: version };
      if (size <= copyPartBytes) {
        const command = new CopyObjectCommand({ ...named(to), ...encryption, ...source });
        attempt.bePatient();
        await connection.use(to.bucket, (s3) => s3.send(command, { abortSignal: attempt.signal }));
        return true;
      }
      const upload = await MultipartUpload.start(connection, to, randomUUID(), attempt);
      try {
        for (let start = 0; start < size; start += copyPartBytes)
          await upload.copy(source, start, Math.min(size, start + copyPartBytes), attempt);
        await upload.finish(undefined, attempt);
        return true;
      } catch (error) {
        await upload.abort(attempt).catch(() => {});
        throw error;
      }
    },

    async remove(at, { signal }) {
      await connection.use(at.bucket, (s3) => s3.send(new DeleteObjectCommand(named(at)), { abortSignal: signal }));
    },

    async removeTogether(places, attempt) {
      const [{ bucket }] = places;
      const Objects = places.map(({ key }) => ({ Key: key }));
      const command = new DeleteObjectsCommand({ ...payer, Bucket: bucket, Delete: { Objects } });
      attempt.bePatient();
      try {
        const { Deleted = [] } = await connection.use(bucket, (s3) =>
          s3.send(command, { abortSignal: attempt.signal }),
        );
        const gone = new Set(Deleted.map(({ Key }) => Key));
        return places.filter(({ key }) => !gone.has(key));
      } catch (error) {
        // Some servers lack this call, or want another checksum than the SDK gives it.
        if (error instanceof RequestError && !error.isTransient) return places;
        throw error;
      }
    },
  };
}
