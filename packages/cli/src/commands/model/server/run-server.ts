import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { createAdaptorServer } from "@hono/node-server";
import type { Workflow } from "@millrace/api";
import { messageOf, usageError } from "@millrace/core";
import { printMessage } from "../../../terminal.ts";
import { createApp } from "./app.ts";
import { LiveWorkflow } from "./live-workflow.ts";
import { Metrics } from "./metrics.ts";

/** How long requests that are under way get to finish when the server is stopped. */
const DRAIN_MILLISECONDS = 10_000;

export interface ServerSettings {
  readonly folder: string;
  readonly load: () => Promise<Workflow>;
  readonly host: string;
  readonly port: number;
  readonly token: string | undefined;
  readonly bodyBytes: number;
  /** 0 leaves reloading to POST /reload. */
  readonly reloadSeconds: number;
}

async function listen(server: Server, { host, port }: ServerSettings): Promise<string> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    throw usageError(
      `Cannot listen on ${host}, port ${port}: ${messageOf(error)}. Choose another with --port or --host.`,
    );
  }
  const { address, family, port: chosen } = server.address() as AddressInfo;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${chosen}`;
}

async function drain(server: Server): Promise<void> {
  const closed = once(server.close(), "close");
  // A connection that is busy now would otherwise stay open after its answer.
  const sweep = setInterval(() => server.closeIdleConnections(), 20);
  const deadline = setTimeout(() => server.closeAllConnections(), DRAIN_MILLISECONDS);
  await closed;
  clearInterval(sweep);
  clearTimeout(deadline);
}

/** Serves until `signal` aborts, and then finishes the requests that are under way. */
export async function runServer(settings: ServerSettings, signal: AbortSignal): Promise<void> {
  const live = await LiveWorkflow.open(settings.folder, settings.load);
  const metrics = new Metrics();
  let lastFailure = "";
  async function reload(): Promise<boolean> {
    try {
      const reloaded = await live.reload();
      lastFailure = "";
      if (reloaded) {
        metrics.reloads.inc({ result: "loaded" });
        printMessage(`Now serving workflow ${live.current.version}.`);
      }
      return reloaded;
    } catch (error) {
      metrics.reloads.inc({ result: "failed" });
      if (messageOf(error) !== lastFailure)
        printMessage(`warning: still serving workflow ${live.current.version}. ${messageOf(error)}`);
      lastFailure = messageOf(error);
      throw error;
    }
  }
  const app = createApp({ ...settings, live, metrics, reload, onFault: (error) => console.error(error) });
  const server = createAdaptorServer({ fetch: app.fetch }) as Server;
  printMessage(`Serving workflow ${live.current.version} at ${await listen(server, settings)}`);

  const wait = () => sleep(1000 * (settings.reloadSeconds || 3600), true, { signal }).catch(() => false);
  while (await wait()) {
    // A failure has been reported, and the next round tries again.
    if (settings.reloadSeconds > 0 && (await live.isStale().catch(() => true))) await reload().catch(() => {});
  }
  await drain(server);
}
