import { usageError } from "@millrace/core";
import { provideRequire } from "#sdk-require";
import type { ObjectStore } from "../object-store.ts";
import type { Backend } from "../remote/backend.ts";
import { schemeOf } from "../uri.ts";
import { localStore } from "./local-store.ts";

interface Cloud {
  /** The variables that its client reads once. If a program changes them, it gets a new client. */
  readonly variables: readonly string[];
  load(): Promise<Backend>;
  current?: { readonly settings: string; readonly store: Promise<ObjectStore> };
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

async function connect(cloud: Cloud): Promise<ObjectStore> {
  provideRequire();
  const { RemoteStore } = await import("../remote/remote-store.ts");
  return new RemoteStore(await cloud.load());
}

async function storeFor(uri: string): Promise<ObjectStore> {
  const scheme = schemeOf(uri);
  if (scheme === undefined) return localStore;
  const cloud = CLOUDS.get(scheme);
  if (!cloud) throw usageError(`${scheme}:// locations are not supported. Use a local path, s3://, gs:// or https://.`);
  const settings = cloud.variables.map((name) => process.env[name]).join("\n");
  if (cloud.current?.settings !== settings) cloud.current = { settings, store: connect(cloud) };
  return cloud.current.store;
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
  removeFolder: async (folder) => (await storeFor(folder)).removeFolder(folder),
};
