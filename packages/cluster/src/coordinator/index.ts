import { once } from "node:events";
import { usageError } from "@millrace/core";
import { storage } from "@millrace/storage";
import { isLoopback, listen } from "../http.ts";
import { createLog } from "../log.ts";
import { connectRedis, redisAddress } from "../redis.ts";
import { JobBoard, type JobRunner } from "./job-board.ts";
import { coordinatorRoutes } from "./routes.ts";

export interface CoordinatorOptions {
  readonly redis: string;
  readonly scratch: string;
  readonly host: string;
  readonly port: number;
  readonly token: string | undefined;
  readonly maxJobs: number;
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
  const redis = await connectRedis(options.redis);
  const board = new JobBoard(storage, scratch, runner, maxJobs, log);
  try {
    await board.load();
    using server = await listen(coordinatorRoutes(board, redis, token), host, port);
    log.info({ url: server.url, redis: redisAddress(options.redis), scratch }, "ready");
    board.start();
    if (!signal.aborted) await once(signal, "abort");
  } finally {
    await board.close();
    redis.disconnect();
  }
  log.info("stopped");
}
