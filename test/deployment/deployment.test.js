import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Dataset, Workflow } from "millrace";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { PREFIX, queueName } from "../../packages/cluster/dist/redis/protocol.js";
import { cli } from "../support/cli.js";
import { fixture, repository } from "../support/files.js";
import { canRun, findProgram, required } from "../support/programs.js";
import { freePort, hasMinio, hasRedis, startMinio, startRedis } from "../support/servers.js";

const compose = findProgram("docker-compose");
const read = (path) => readFileSync(join(repository, path), "utf8");

function composedServices() {
  const program = required(compose, "docker-compose", "install-servers.sh");
  const env = { S3_PASSWORD: "testpassword", MILLRACE_TOKEN: "a-token-for-the-test" };
  return JSON.parse(execFileSync(program, ["--profile", "*", "config", "--format", "json"], { cwd: repository, env }))
    .services;
}

test.skipIf(!canRun(compose))("the Compose file is valid, and so is what Compose does not check", () => {
  const services = Object.values(composedServices());
  for (const { dockerfile, target } of services.flatMap(({ build }) => build ?? [])) {
    const text = read(dockerfile);
    expect(text).toContain(` AS ${target}\n`);
    expect(text.match(/^USER .*/gm).at(-1)).toBe("USER 1000:1000");
    const paths = text.match(/services\/[\w/]+\.(js|sh)/g);
    expect(paths.map((path) => existsSync(join(repository, path)))).toEqual([true, true, true]);
  }
  const withCards = services.filter(({ deploy }) => deploy?.resources?.reservations?.devices);
  expect(withCards.map(({ runtime }) => runtime)).toEqual(["nvidia", "nvidia"]);
  const cards = services.flatMap(({ deploy }) => deploy?.resources?.reservations?.devices ?? []);
  expect(cards).toMatchObject(
    ["0", "1"].map((id) => ({ device_ids: [id], capabilities: ["gpu", "compute", "utility", "graphics"] })),
  );
  for (const port of services.flatMap(({ ports }) => ports ?? [])) expect(port.host_ip).toBe("127.0.0.1");
});

test("Kubernetes scales on the lists that this version uses", () => {
  const scaler = parseAllDocuments(read("deploy/workers.yaml"))
    .map((each) => each.toJS())
    .find(({ kind }) => kind === "ScaledObject");
  expect(scaler.spec.triggers.map(({ metadata }) => metadata.listName)).toEqual(
    ["auto", "cpu"].flatMap((device) => ["wait", "active"].map((list) => `${PREFIX}:${queueName(device)}:${list}`)),
  );
});

test.skipIf(!canRun(compose) || !hasRedis || !hasMinio)(
  "the images' entry commands work with Compose's settings",
  async () => {
    const [redis, minio] = await Promise.all([startRedis(), startMinio()]);
    onTestFinished(() => Promise.all([redis.close(), minio.close(), vi.unstubAllEnvs()]));
    const bucket = await minio.makeBucket("millrace");
    const services = composedServices();
    const children = await Promise.all(
      ["coordinator", "worker"].map(async (name) => {
        const { build, environment } = services[name];
        const commandOf = (instruction, stage = build.target) =>
          JSON.parse(new RegExp(` AS ${stage}\n[^]*?^${instruction} (.*)`, "m").exec(read(build.dockerfile))[1]).slice(
            1,
          );
        const env = { ...environment, ...minio.env, MILLRACE_REDIS: redis.url, MILLRACE_PORT: `${await freePort()}` };
        const child = spawn(process.execPath, commandOf("ENTRYPOINT"), { cwd: repository, env, stdio: "ignore" });
        onTestFinished(() => void child.kill("SIGKILL"));
        const checkHealth = () =>
          execFileSync(process.execPath, commandOf("HEALTHCHECK CMD", "service"), { env, stdio: "ignore" });
        await vi.waitFor(checkHealth, { timeout: 60_000, interval: 500 });
        const { livenessProbe } = parseAllDocuments(read(`deploy/${name.replace("worker", "workers")}.yaml`))[0].toJS()
          .spec.template.spec.containers[0];
        expect((await fetch(`http://127.0.0.1:${env.MILLRACE_PORT}${livenessProbe.httpGet.path}`)).status).toBe(200);
        return child;
      }),
    );

    for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
    expect((await cli(["convert", fixture("cases/clip/fit.parquet"), "--out", `${bucket}/in`])).status).toBe(0);
    const spec = { branches: [{ columns: [{ type: "numeric" }], ops: [{ op: "NormalizeMinMax" }] }] };
    const workflow = new Workflow(spec, { cluster: { redis: redis.url, scratch: `${bucket}/scratch` } });
    const report = await workflow.fit(await Dataset.open(`${bucket}/in`));
    await workflow.dispose();
    expect(report.rows).toBeGreaterThan(0);
    expect(report.workers).toHaveLength(1);

    for (const child of children) {
      child.kill("SIGTERM");
      expect(await once(child, "exit")).toEqual([0, null]);
    }
  },
);
