import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { usageError } from "@millrace/core";
import { fingerprint } from "@millrace/engine";
import { storage } from "@millrace/storage";
import { Health } from "../health.ts";
import { isLoopback, listen } from "../http.ts";
import { createLog } from "../log.ts";
import { ignore, type Link, openLink } from "../redis/link.ts";
import { BEAT_MILLISECONDS, jobKey } from "../redis/protocol.ts";
import { JobBoard, type JobRunner } from "./job-board.ts";
import { coordinatorRoutes } from "./routes.ts";

const PULSE_MILLISECONDS = 1000;

export interface CoordinatorOptions {
  readonly redis: string;
  readonly scratch: string;
  readonly host: string;
  readonly port: number;
  readonly token: string | undefined;
  readonly maxJobs: number;
}

/** A killed job's tasks would run on until its key expired, and write to folders that have been cleared. */
async function stopTasks({ redis, prefix }: Link, folder: string): Promise<void> {
  if (await redis.del(jobKey(prefix, fingerprint(folder))).catch(ignore)) await sleep(2 * BEAT_MILLISECONDS);
}

/** Serves the page and the API, and runs jobs, until `signal` is aborted. */
export async function runCoordinator<Request>(
  options: CoordinatorOptions,
  runner: JobRunner<Request>,
  signal: AbortSignal,
): Promise<void> {
  const { host, port, token, scratch, maxJobs } = options;
  const remedy = 'Make one with "openssl rand -hex 24", and set MILLRACE_TOKEN.';
  if (token === undefined && !isLoopback(host)) throw usageError(`Listening on ${host} needs a token. ${remedy}`);
  if (token !== undefined && !/^[\w.~+/-]{16,}=*$/.test(token))
    throw usageError(`The token must have at least 16 characters, all letters, digits or ._~+/-. ${remedy}`);
  if (maxJobs < 1) throw usageError("--max-jobs must be at least 1.");
  const log = createLog({ service: "coordinator" });
  using link = await openLink(options.redis);
  const health = new Health<"write">(link, log);
  // Only a write shows that the server is there and is still the primary.
  const pulse = setInterval(
    () => health.watch("write", link.redis.del(`${link.prefix}:probe`)).catch(ignore),
    PULSE_MILLISECONDS,
  );
  const board = new JobBoard({
    store: storage,
    scratch,
    runner,
    mostAtOnce: maxJobs,
    log,
    stopTasks: (folder) => stopTasks(link, folder),
  });
  try {
    await board.load(signal);
    using server = await listen(coordinatorRoutes(board, link, health, token), host, port);
    log.info({ url: server.url, redis: link.address, scratch }, "ready");
    board.start();
    const end = AbortSignal.any([signal, board.lost]);
    if (!end.aborted) await once(end, "abort");
    board.lost.throwIfAborted();
  } finally {
    clearInterval(pulse);
    await board.close();
  }
  log.info("stopped");
}
