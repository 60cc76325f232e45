import { usageError } from "@millrace/core";
import { provideRequire } from "#sdk-require";
import type { ObjectStore } from "../object-store.ts";
import type { Backend } from "../remote/backend.ts";
import type { RemoteStore } from "../remote/remote-store.ts";
import { schemeOf } from "../uri.ts";
import { localStore } from "./local-store.ts";

interface Cloud {
  /** The variables that its client reads once. If a program changes them, it gets a new client. */
  readonly variables: readonly string[];
  load(): Promise<Backend>;
  current?: { readonly settings: string; readonly store: Promise<RemoteStore> };
}

const WEB: Cloud = { variables: [], load: async () => (await import("../web/web-backend.ts")).webBackend };

const CLOUDS = new Map<string, Cloud>([
  [
    "s3",
    {
      variables: [
        "AWS_ENDPOINT_URL",
        "AWS_ENDPOINT_URL_S3",
        "AWS_REGION",
        "AWS_PROFILE",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "MILLRACE_S3_ANONYMOUS",
        "MILLRACE_S3_ENCRYPTION",
        "MILLRACE_S3_KMS_KEY",
        "MILLRACE_S3_PART_SIZE",
        "MILLRACE_S3_REQUESTER_PAYS",
      ],
      load: async () => (await import("../s3/s3-backend.ts")).s3Backend(),
    },
  ],
  [
    "gs",
    {
      variables: ["MILLRACE_GCS_ENDPOINT", "GOOGLE_APPLICATION_CREDENTIALS"],
      load: async () => (await import("../gcs/gcs-backend.ts")).gcsBackend(),
    },
  ],
  ["http", WEB],
  ["https", WEB],
]);

async function connect(cloud: Cloud): Promise<RemoteStore> {
  provideRequire();
  const { RemoteStore } = await import("../remote/remote-store.ts");
  return new RemoteStore(await cloud.load());
}

async function storeFor(uri: string): Promise<ObjectStore | RemoteStore> {
  const scheme = schemeOf(uri);
  if (scheme === undefined) return localStore;
  const cloud = CLOUDS.get(scheme);
  if (!cloud) throw usageError(`${scheme}:// locations are not supported. Use a local path, s3://, gs:// or https://.`);
  const settings = cloud.variables.map((name) => process.env[name]).join("\n");
  if (cloud.current?.settings !== settings) cloud.current = { settings, store: connect(cloud) };
  return cloud.current.store;
}

/** For how many seconds an object that is removed from here is still billed, as far as the store will tell. */
export async function keptAfterRemoval(uri: string): Promise<number> {
  const store = await storeFor(uri);
  return "keptAfterRemoval" in store ? store.keptAfterRemoval(uri) : 0;
}

/** Every store in one, chosen by each URI's scheme. */
export const storage: ObjectStore = {
  stat: async (uri) => (await storeFor(uri)).stat(uri),
  async *list(folder, prefix) {
    yield* (await storeFor(folder)).list(folder, prefix);
  },
  open: async (info) => (await storeFor(info.uri)).open(info),
  create: async (uri) => (await storeFor(uri)).create(uri),
  createIfAbsent: async (uri, bytes) => (await storeFor(uri)).createIfAbsent(uri, bytes),
  move: async (from, to) => (await storeFor(from)).move(from, to),
  remove: async (uri) => (await storeFor(uri)).remove(uri),
  removeFolder: async (folder, last) => (await storeFor(folder)).removeFolder(folder, last),
};

/** Loads a cloud's SDK ahead of its first use, since that takes as long as ten requests. */
export async function loadClient(scheme: string): Promise<void> {
  await storeFor(`${scheme}://`);
}
