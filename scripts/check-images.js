// Builds the images with buildah, and has them run a job through real Redis and MinIO. It needs root.
// Usage: node scripts/check-images.js [--base IMAGE]
// Where Node's image cannot be pulled, make-base-image.sh makes a stand-in to give as --base.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { until } from "../test/support/cluster.js";
import { digestsUnder, runCli } from "../test/support/outputs.js";
import { freePort, startMinio, startRedis } from "../test/support/servers.js";

const { values } = parseArgs({ options: { base: { type: "string" } } });
const TARGETS = ["coordinator", "worker", "gpu-worker"];
const TOKEN = "a-token-for-the-check";
process.chdir(fileURLToPath(new URL("..", import.meta.url)));
// The one kind of isolation that works inside another container. It shares this machine's network.
process.env.BUILDAH_ISOLATION = "chroot";

const buildah = (...args) => execFileSync("buildah", args, { encoding: "utf8", stdio: ["ignore", "pipe", 2] }).trim();
const imageOf = (target) => `localhost/millrace-${target}`;

function build(target) {
  const base = values.base ? ["--build-arg", `BASE=${values.base}`] : [];
  const flags = ["--layers", "--format", "docker", "--file", "services/Dockerfile", ...base];
  execFileSync("buildah", ["build", ...flags, "--target", target, "--tag", imageOf(target), "."], { stdio: "inherit" });
}

/** A container with the image's user, environment and commands, and with `settings`. */
function containerOf(target, settings) {
  const name = buildah("from", "--pull-never", imageOf(target));
  process.on("exit", () => buildah("rm", name));
  const { Entrypoint, Healthcheck } = JSON.parse(buildah("inspect", "--type", "image", imageOf(target))).Docker.config;
  const env = Object.entries({ ...settings, MILLRACE_HOST: "127.0.0.1" }).map((pair) => `--env=${pair.join("=")}`);
  const inside = (command) => ["run", ...env, name, "--", ...command];
  const run = (...command) => spawnSync("buildah", inside(command), { encoding: "utf8" });
  // buildah passes no signal on, so the service says which process it is.
  const start = () => spawn("buildah", inside(["sh", "-c", 'echo $$; exec "$@"', "sh", ...Entrypoint]));
  return { run, Entrypoint, Healthcheck, start };
}

async function startService(target, settings) {
  const port = await freePort();
  const { run, start, Healthcheck } = containerOf(target, { ...settings, MILLRACE_PORT: port });
  assert.equal(run("id", "-u").stdout, "1000\n");
  assert.notEqual(run("test", "-e", "node_modules/webgpu").status, 0, `${target} holds webgpu`);
  const child = start();
  process.on("exit", () => child.kill("SIGTERM"));
  child.stderr.pipe(process.stderr);
  let log = "";
  child.stdout.on("data", (text) => (log += text));
  await until(() => log.includes('"ready"') || child.exitCode !== null);
  assert.equal(run(...Healthcheck.Test.slice(1)).status, 0, `${target} is not healthy:\n${log}`);
  async function stop() {
    process.kill(Number.parseInt(log, 10), "SIGTERM");
    assert.deepEqual(await once(child, "close"), [0, null], `${target} did not stop cleanly:\n${log}`);
  }
  return { url: `http://127.0.0.1:${port}`, stop };
}

async function runThrough({ url }, job) {
  const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
  const call = async (path, request) => (await fetch(`${url}/api/${path}`, { headers, ...request })).json();
  const { id, error } = await call("jobs", { method: "POST", body: JSON.stringify(job) });
  assert.ok(id, error);
  await until(async () => (await call(`jobs/${id}`)).finishedAt);
  const record = await call(`jobs/${id}`);
  assert.equal(record.state, "succeeded", record.error?.message);
}

TARGETS.forEach(build);
const [redis, minio] = await Promise.all([startRedis(), startMinio()]);
try {
  Object.assign(process.env, minio.env);
  const bucket = await minio.makeBucket();
  const settings = { ...minio.env, MILLRACE_REDIS: redis.url, MILLRACE_ALLOW: bucket };
  const worker = await startService("worker", { ...settings, MILLRACE_THREADS: 1, MILLRACE_MEMORY: "1GiB" });
  const secrets = { MILLRACE_SCRATCH: `${bucket}/scratch`, MILLRACE_TOKEN: TOKEN };
  const coordinator = await startService("coordinator", { ...settings, ...secrets });

  const [input, workflow] = [`${bucket}/clicks`, `${bucket}/workflow`];
  await runCli(["generate", "--rows", "20000", "--out", input]);
  const spec = ["--workflow", "examples/criteo/criteo.yaml", "--save", workflow];
  await runCli(["run", input, ...spec, "--out", `${bucket}/local`]);
  await runThrough(coordinator, { command: "run", inputs: [input], workflow, out: `${bucket}/cluster` });
  assert.deepEqual(await digestsUnder(`${bucket}/cluster`), await digestsUnder(`${bucket}/local`));
  await Promise.all([worker.stop(), coordinator.stop()]);
  console.log("\nThe coordinator and the worker ran a job, whose files equal a local run's.");

  // With no driver mounted, it gets as far as looking for a card.
  const { run, Entrypoint } = containerOf("gpu-worker", settings);
  assert.match(run(...Entrypoint).stderr, /No (hardware )?GPU was found/);
  console.log("The GPU worker loads WebGPU, and says that it has no card.\n");
} finally {
  await Promise.all([redis.close(), minio.close()]);
}
for (const image of [values.base ?? [], TARGETS.map(imageOf)].flat())
  console.log(buildah("images", "--noheading", "--format", "{{.Name}}: {{.Size}}", image));
