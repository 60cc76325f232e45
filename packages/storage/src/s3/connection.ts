import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import { RequestError, unanswered } from "../remote/retry.ts";
import { readSettings } from "./settings.ts";

/** Refusals that pass: by a new signature, once a rival's write has ended, or with the body sent whole. */
const TRANSIENT_CODES = [
  "RequestTimeout",
  "RequestTimeTooSkewed",
  "ConditionalRequestConflict",
  "IncompleteBody",
  "BadDigest",
  "InternalError",
];

const EXPIRED = 'Sign in again, as with "aws sso login", or set a new AWS_SESSION_TOKEN and its keys.';

/** By S3's code for a refusal. */
const REMEDIES: Readonly<Record<string, string>> = {
  InvalidAccessKeyId:
    "Check the credentials: AWS_ACCESS_KEY_ID or AWS_PROFILE, and that a temporary key has not expired.",
  SignatureDoesNotMatch: "Check the credentials: AWS_SECRET_ACCESS_KEY, or the secret in AWS_PROFILE.",
  ExpiredToken: EXPIRED,
  TokenRefreshRequired: EXPIRED,
  InvalidToken: EXPIRED,
  InvalidTokenId: EXPIRED,
  AuthorizationHeaderMalformed: "Check AWS_REGION.",
};

interface SdkError extends Error {
  readonly $metadata?: { readonly httpStatusCode?: number };
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
}

/** The empty keys keep the SDK from searching for real ones. */
const UNSIGNED: S3ClientConfig = {
  credentials: { accessKeyId: "", secretAccessKey: "" },
  signer: { sign: async (request) => request },
};

function makeClient(region?: string): S3Client {
  // The notice is for whoever chooses the SDK's version, and every thread would print it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const ignore = () => {};
  const config: S3ClientConfig = {
    forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL),
    // The SDK's retries cover neither a response's body nor a streamed request. Ours do, and so do our timeouts.
    maxAttempts: 1,
    logger: { debug: ignore, info: ignore, warn: ignore, error: ignore },
    // Its default checksums break other S3 servers. Uploads carry an MD5 instead, which all of them check.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    expectContinueHeader: false,
    ...(process.env.MILLRACE_S3_ANONYMOUS === "1" && UNSIGNED),
  };
  return new S3Client(region ? { ...config, region } : config);
}

async function makeDefaultClient(): Promise<S3Client> {
  const client = makeClient();
  return client.config.region().then(
    () => client,
    () => makeClient("us-east-1"),
  );
}

function translate(error: SdkError): RequestError {
  if (["CredentialsProviderError", "TokenProviderError"].includes(error.name))
    return new RequestError(`no AWS credentials could be loaded (${error.message.replace(/\.$/, "")})`, 401);
  const status = error.$metadata?.httpStatusCode;
  // With a status of success, the body was cut short or held an error.
  if (status === undefined || status < 300) return unanswered(error);
  // The answer to a HEAD request has no body to name the error.
  const details = error.message.startsWith("Unknown") ? "" : ` ${error.name}: ${error.message}`;
  return new RequestError(
    `S3 answered ${status}${details}`,
    status,
    TRANSIENT_CODES.includes(error.name),
    REMEDIES[error.name],
  );
}

/** The SDK's clients. A bucket in another region than the configured one gets its own. */
export class S3Connection {
  readonly settings = readSettings();
  readonly #default = makeDefaultClient();
  readonly #byBucket = new Map<string, S3Client>();

  async use<T>(bucket: string, call: (client: S3Client) => Promise<T>): Promise<T> {
    const client = this.#byBucket.get(bucket) ?? (await this.#default);
    try {
      return await call(client);
    } catch (error) {
      const region = (error as SdkError).$response?.headers?.["x-amz-bucket-region"];
      if (!region || region === (await client.config.region())) throw translate(error as SdkError);
      this.#byBucket.set(bucket, makeClient(region));
      throw new RequestError(`the bucket is in the region ${region}`);
    }
  }
}
