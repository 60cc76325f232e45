// Real workers on a real Redis. Nothing here needs Vitest, so benchmarks use it too.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startCli } from "./cli.js";
import { startRedis } from "./servers.js";

/** Resolves to the first truthy answer. */
export async function until(ask, what = ask.toString()) {
  for (const deadline = Date.now() + 300_000; Date.now() < deadline; await sleep(20)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`Gave up waiting for ${what}`);
}

/** Starts a command that logs JSON lines, and waits until it is ready. `url` is where it listens, if it does. */
export async function startService(args, options) {
  const service = startCli(args, options);
  const lines = () => service.output.stdout.split("\n").slice(0, -1);
  const logs = (message) =>
    lines()
      .map((line) => JSON.parse(line))
      .filter(({ msg }) => message === undefined || msg === message);
  const kill = (signal = "SIGKILL") => {
    service.child.kill(signal);
    return service.finished;
  };
  const ready = await until(() => {
    if (service.child.exitCode !== null) throw new Error(`millrace ${args[0]} ended: ${service.output.stderr}`);
    return logs("ready")[0];
  });
  return { ...service, logs, kill, url: ready.url };
}

/**
 * Redis and a shared folder, with no workers yet. `options` go to the API and `flags` to the CLI.
 * `env` goes to every process, and `scratch` and `allow` replace the shared folder and the temporary folder.
 * A `redis` that is given is closed with the rest.
 */
export async function startCluster({ password, env, scratch, allow = [tmpdir()], redis: given } = {}) {
  const redis = given ?? (await startRedis({ password }));
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "millrace-cluster-")));
  const at = (...names) => join(folder, ...names);
  const cluster = { redis: redis.url, scratch: scratch ?? at("scratch") };
  const services = [];

  async function addService(args, more, launcher) {
    const service = await startService([args[0], "--redis", redis.url, ...args.slice(1)], {
      env: { ...env, ...more },
      launcher,
    });
    services.push(service);
    return service;
  }

  /** A one-thread worker whose tasks pass to another a few seconds after it falls silent. Later flags win. */
  async function addWorker(name, flags = [], options = {}) {
    const basics = ["--name", name, "--threads", "1", "--lock-duration", "3", "--allow", ...(options.allow ?? allow)];
    return { ...(await addService(["worker", ...basics, ...flags], options.env, options.launcher)), name };
  }

  return {
    redis,
    at,
    ask: redis.ask,
    addService,
    addWorker,
    addWorkers: (names, flags, options) => Promise.all(names.map((name) => addWorker(name, flags, options))),
    scratch: cluster.scratch,
    options: { cluster },
    flags: ["--redis", cluster.redis, "--scratch", cluster.scratch],
    /** The keys besides workers' announcements and the queues' own bounded books. */
    leftovers: async () =>
      (await redis.ask("KEYS", "*")).filter(
        (key) => !/:(workers|worker:.*|growing|meta|events|id|marker|stalled|stalled-check)$/.test(key),
      ),
    async close() {
      await Promise.all(services.map((service) => service.kill()));
      await redis.close();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
