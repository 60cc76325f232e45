import { setTimeout as sleep } from "node:timers/promises";
import type { Workflow } from "@millrace/api";
import { isLoopback, listen } from "@millrace/cluster/http";
import { messageOf, usageError } from "@millrace/core";
import { createApp } from "./app.ts";
import { LiveWorkflow } from "./live-workflow.ts";
import { Metrics } from "./metrics.ts";

/** The characters that a bearer token may have. */
const TOKEN = /^[\w.~+/-]+=*$/;

export interface ServerSettings {
  readonly folder: string;
  readonly load: () => Promise<Workflow>;
  readonly host: string;
  readonly port: number;
  readonly token: string | undefined;
  readonly bodyBytes: number;
  /** 0 leaves reloading to POST /reload. */
  readonly reloadSeconds: number;
  readonly log: (message: string) => void;
}

function checkAccess({ host, token }: ServerSettings): void {
  if (token !== undefined && !TOKEN.test(token))
    throw usageError("The token must not be empty, and may have only letters, digits and . _ ~ + / - =");
  if (token === undefined && !isLoopback(host))
    throw usageError(`Listening on ${host} would let others in. Set MILLRACE_TOKEN or --token, or leave out --host.`);
}

/** Serves until `signal` aborts, and then finishes the requests that are under way. */
export async function runServer(settings: ServerSettings, signal: AbortSignal): Promise<void> {
  checkAccess(settings);
  const live = await LiveWorkflow.open(settings.folder, settings.load, settings.bodyBytes);
  const metrics = new Metrics();
  let lastFailure = "";
  async function reload(): Promise<boolean> {
    try {
      const reloaded = await live.reload();
      lastFailure = "";
      if (reloaded) {
        metrics.reloads.inc({ result: "loaded" });
        settings.log(`Now serving workflow ${live.current.version}.`);
      }
      return reloaded;
    } catch (error) {
      metrics.reloads.inc({ result: "failed" });
      if (messageOf(error) !== lastFailure)
        settings.log(`warning: still serving workflow ${live.current.version}. ${messageOf(error)}`);
      lastFailure = messageOf(error);
      throw error;
    }
  }
  const app = createApp({ ...settings, live, metrics, reload, onFault: (error) => console.error(error) });
  const server = await listen(app, settings.host, settings.port);
  settings.log(`Serving workflow ${live.current.version} at ${server.url}`);

  const wait = () => sleep(1000 * (settings.reloadSeconds || 3600), true, { signal }).catch(() => false);
  while (await wait()) {
    // A failure has been reported, and the next round tries again.
    if (settings.reloadSeconds > 0 && (await live.isStale().catch(() => true))) await reload().catch(() => {});
  }
  await server.drain();
}
