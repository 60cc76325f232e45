import { afterAll, beforeAll, beforeEach, vi } from "vitest";
import { startFaultyProxy } from "./faults.js";
import { startGcsDouble } from "./gcs-double.js";
import { hasMinio, startMinio } from "./servers.js";

async function startS3() {
  const minio = await startMinio({ MINIO_KMS_SECRET_KEY: `key:${Buffer.alloc(32).toString("base64")}` });
  const proxy = await startFaultyProxy(minio.endpoint);
  return {
    ...proxy,
    env: { ...minio.env, AWS_ENDPOINT_URL: proxy.endpoint },
    directEndpoint: minio.endpoint,
    makeBucket: minio.makeBucket,
    close: () => Promise.all([proxy.close(), minio.close()]),
  };
}

export const S3 = { name: "S3 (MinIO)", isAvailable: hasMinio, start: startS3 };
export const GCS = { name: "GCS (double)", isAvailable: true, start: startGcsDouble };

/** Runs a store for the enclosing suite, and points this process at it. Each test gets a new `root` and no faults. */
export function useCloud({ start }) {
  const cloud = {};
  beforeAll(async () => void Object.assign(cloud, await start()));
  afterAll(() => cloud.close?.());
  beforeEach(async () => {
    for (const [name, value] of Object.entries(cloud.env)) vi.stubEnv(name, value);
    cloud.faults.clear();
    cloud.requests.length = 0;
    cloud.root = await cloud.makeBucket();
    return () => vi.unstubAllEnvs();
  });
  return cloud;
}
