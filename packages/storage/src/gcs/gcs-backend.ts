import { type File, Storage } from "@google-cloud/storage";
import { messageOf } from "@millrace/core";
import { type Backend, type Entry, type Location, TAG } from "../remote/backend.ts";
import { hasStatus, RequestError } from "../remote/retry.ts";
import { ResumableUpload } from "./resumable-upload.ts";
import { type GcsObject, generationIn, refusal, type Transfer, transfer } from "./transfer.ts";

const entryOf = ({ name, size, generation, metadata }: GcsObject): Entry => ({
  key: name!,
  size: Number(size),
  version: String(generation),
  tag: metadata?.[TAG] as string | undefined,
});

const SIGN_IN_AGAIN =
  'Run "gcloud auth application-default login", or point GOOGLE_APPLICATION_CREDENTIALS at a key that is still valid.';

function translate(error: unknown): never {
  const { code, status } = error as { code?: unknown; status?: unknown };
  // With a status of success, the body was cut short.
  const answered = [code, status].map(Number).find((number) => number >= 300);
  // From the server that issues tokens, whose status would be taken for a fault in the request to GCS.
  if ((answered === 400 || answered === 401) && /\binvalid_(grant|rapt|client)\b/.test(messageOf(error)))
    throw new RequestError(`Google refused the sign-in: ${messageOf(error)}`, 401, false, SIGN_IN_AGAIN);
  if (answered) throw refusal(answered, messageOf(error));
  // Never quoted, since a parser's complaint about a key file shows some of the key.
  if (error instanceof SyntaxError || /credential/i.test(messageOf(error)))
    throw new RequestError("no Google credentials could be loaded", 401);
  throw error;
}

/** An object's version is its generation. The client authorises every request, and makes those that carry no data. */
export function gcsBackend(): Backend {
  const gcs = new Storage({
    apiEndpoint: process.env.MILLRACE_GCS_ENDPOINT || undefined,
    retryOptions: { autoRetry: false, maxRetries: 0 },
  });
  const fileAt = ({ bucket, key }: Location, generation?: string): File => gcs.bucket(bucket).file(key, { generation });
  const uploadUrl = ({ bucket, key }: Location, query: Record<string, string>) =>
    `${gcs.apiEndpoint}/upload/storage/v1/b/${bucket}/o?name=${encodeURIComponent(key)}&${new URLSearchParams(query)}`;

  const authorised = (request: Transfer): Promise<Transfer> =>
    new Promise<Transfer>((resolve, reject) => {
      gcs.makeAuthenticatedRequest(
        { uri: request.url, headers: { ...request.headers } },
        {
          onAuthenticated: (error, signed) =>
            error ? reject(error) : resolve({ ...request, headers: signed?.headers ?? request.headers }),
        },
      );
    }).catch(translate);

  return {
    credentialsAdvice:
      "Check the credentials (GOOGLE_APPLICATION_CREDENTIALS, gcloud's application default, or a service account) and what they allow.",

    head: async (at) => entryOf({ ...(await fileAt(at).getMetadata().catch(translate))[0], name: at.key }),

    async list({ bucket, key }, pageToken) {
      const query = { prefix: key, autoPaginate: false, ...(pageToken && { pageToken }) };
      const [files, next] = await gcs.bucket(bucket).getFiles(query).catch(translate);
      return {
        entries: files.map(({ metadata }) => entryOf(metadata)),
        next: (next as { pageToken?: string } | null)?.pageToken,
      };
    },

    async get({ bucket, key }, generation, { offset, length }, attempt) {
      const url = `${gcs.apiEndpoint}/storage/v1/b/${bucket}/o/${encodeURIComponent(key)}?alt=media&generation=${generation}`;
      // Unless gzip is accepted, an object stored with that encoding is inflated and the range ignored.
      const headers = { range: `bytes=${offset}-${offset + length - 1}`, "accept-encoding": "gzip" };
      const body = await transfer(await authorised({ method: "GET", url, headers }), attempt);
      return { body, contentRange: body.headers["content-range"] };
    },

    async put(at, part, { tag, ifAbsent }, attempt) {
      const description = JSON.stringify({ name: at.key, md5Hash: part.md5, metadata: { [TAG]: tag } });
      const opening = (type: string) => `--${tag}\r\nContent-Type: application/${type}\r\n\r\n`;
      const head = Buffer.from(`${opening("json")}${description}\r\n${opening("octet-stream")}`);
      const tail = Buffer.from(`\r\n--${tag}--`);
      function* body() {
        yield head;
        yield* part.chunks(attempt);
        yield tail;
      }
      const url = uploadUrl(at, { uploadType: "multipart", ...(ifAbsent && { ifGenerationMatch: "0" }) });
      const headers = {
        "content-type": `multipart/related; boundary=${tag}`,
        "content-length": head.length + part.length + tail.length,
      };
      return generationIn(await transfer(await authorised({ method: "POST", url, headers, body: body() }), attempt));
    },

    async startUpload(at, tag, attempt) {
      const url = uploadUrl(at, { uploadType: "resumable" });
      const description = Buffer.from(JSON.stringify({ name: at.key, metadata: { [TAG]: tag } }));
      const headers = { "content-type": "application/json", "content-length": description.length };
      const response = await transfer(await authorised({ method: "POST", url, headers, body: [description] }), attempt);
      return new ResumableUpload(response.resume().headers.location!);
    },

    async copy(from, { version }, to, attempt) {
      attempt.bePatient();
      try {
        await fileAt(from, version).copy(fileAt(to)).catch(translate);
        return true;
      } catch (error) {
        // Emulators and gateways may lack the call. If it is the object that is missing, reading it will say so.
        if (hasStatus(error, 400, 404, 405, 501)) return false;
        throw error;
      }
    },

    async remove(at) {
      await fileAt(at).delete().catch(translate);
    },

    async keptAfterRemoval({ bucket }) {
      const [{ softDeletePolicy }] = await gcs.bucket(bucket).getMetadata().catch(translate);
      return Number(softDeletePolicy?.retentionDurationSeconds ?? 0);
    },
  };
}
