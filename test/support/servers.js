// Real Redis and MinIO on free loopback ports. Nothing here needs Vitest, so benchmarks use it too.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { canRun, findProgram, required } from "./programs.js";

const redisServer = findProgram("redis-server");
const minioServer = findProgram("minio");

export const hasRedis = canRun(redisServer);
export const hasMinio = canRun(minioServer);

const START_MILLISECONDS = 60_000;

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A process with a data folder of its own, which can be killed and started again on the same port. */
class Server {
  #launch;
  #isReady;
  #child;
  #folder = mkdtempSync(join(tmpdir(), "millrace-server-"));
  #killOnExit = () => this.#child?.kill("SIGKILL");

  constructor(launch, isReady) {
    this.#launch = launch;
    this.#isReady = isReady;
    process.on("exit", this.#killOnExit);
  }

  async start() {
    const child = this.#launch(this.#folder);
    this.#child = child;
    let log = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => (log = `${log}${text}`.slice(-4000)));
    for (const deadline = Date.now() + START_MILLISECONDS; !(await this.#isReady(log)); await sleep(25)) {
      if (child.exitCode === null && Date.now() < deadline) continue;
      await this.close();
      throw new Error(`${child.spawnfile} did not start:\n${log}`);
    }
    return this;
  }

  /** Kills the process, as a crash would. `start` brings it back. */
  async stop() {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  signal(name) {
    this.#child.kill(name);
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  /** Stops it for good, and removes its data. */
  async close() {
    await this.stop();
    process.off("exit", this.#killOnExit);
    rmSync(this.#folder, { recursive: true, force: true });
  }
}

/** Runs one Redis command. */
async function askRedis(url, ...command) {
  const client = new Redis(url);
  return client.call(...command).finally(() => client.disconnect());
}

/** Redis with no persistence, so that a restart empties it. Adds `url`, `port` and `ask` to a Server. */
export async function startRedis({ password, settings = [] } = {}) {
  const program = required(redisServer, "redis-server", "install-servers.sh");
  const port = await freePort();
  const flags = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--appendonly", "no", ...settings];
  if (password) flags.push("--requirepass", password);
  const server = new Server(
    (folder) => spawn(program, [...flags, "--dir", folder]),
    (log) => log.includes("Ready to accept connections"),
  );
  const url = `redis://${password ? `:${encodeURIComponent(password)}@` : ""}127.0.0.1:${port}`;
  return Object.assign(await server.start(), { port, url, ask: (...command) => askRedis(url, ...command) });
}

/** MinIO. Adds `endpoint`, `port`, `makeBucket`, and the `env` that points a process at it, to a Server. */
export async function startMinio(more = {}) {
  const program = required(minioServer, "minio", "install-servers.sh");
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const credentials = { accessKeyId: "testuser", secretAccessKey: "testpassword" };
  const settings = {
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
    ...more,
  };
  const server = new Server(
    (folder) =>
      spawn(program, ["server", join(folder, "data"), "--address", `127.0.0.1:${port}`], {
        env: { ...settings, HOME: folder, PATH: process.env.PATH },
      }),
    async () => (await fetch(`${endpoint}/minio/health/cluster`).catch(() => undefined))?.ok,
  );
  const env = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
  };

  /** Resolves to the new bucket's `s3://` URI. */
  async function makeBucket(name = `test-${randomUUID()}`) {
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const { CreateBucketCommand, S3Client } = await import("@aws-sdk/client-s3");
    const client = new S3Client({ endpoint, credentials, region: env.AWS_REGION, forcePathStyle: true });
    await client.send(new CreateBucketCommand({ Bucket: name })).finally(() => client.destroy());
    return `s3://${name}`;
  }

  return Object.assign(await server.start(), { port, endpoint, env, makeBucket });
}
