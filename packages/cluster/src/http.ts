// What every Millrace server shares: listening, and deciding whom to answer.
import { once } from "node:events";
import type { Server } from "node:http";
import { type AddressInfo, isIPv4 } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import { messageOf, usageError } from "@millrace/core";
import type { Hono, MiddlewareHandler } from "hono";
import { bearerAuth } from "hono/bearer-auth";

/** How long requests that are under way get to finish when a server is drained. */
const DRAIN_MILLISECONDS = 10_000;

/** Disposing of it cuts every connection at once. */
export interface Listening extends Disposable {
  readonly url: string;
  /** Stops listening, and waits for the requests that are under way. */
  drain(): Promise<void>;
}

export const isLoopback = (host: string): boolean =>
  ["localhost", "::1", "[::1]"].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith("127."));

/** Lets in those who send the token or, if there is none, those who ask for a loopback name. */
export function accessGuard(token: string | undefined): MiddlewareHandler {
  if (token === undefined) {
    // Any web page can point a name of its own at 127.0.0.1. That name still shows in Host.
    return async (context, next) =>
      isLoopback(new URL(context.req.url).hostname)
        ? next()
        : context.json({ error: "Without a token, the server answers only to a loopback name." }, 403);
  }
  const refusal = { message: { error: "Send the server's token, as Authorization: Bearer TOKEN." } };
  return bearerAuth({
    token,
    noAuthenticationHeader: refusal,
    invalidAuthenticationHeader: refusal,
    invalidToken: refusal,
  });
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

export async function listen(app: Hono, host: string, port: number): Promise<Listening> {
  if (port > 65535) throw usageError(`--port is ${port}, but the highest is 65535.`);
  // The storage SDKs use the platform's own Request and Response.
  const server = createAdaptorServer({ fetch: app.fetch, hostname: host, overrideGlobalObjects: false }) as Server;
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    throw usageError(`Cannot listen on ${host}, port ${port}: ${messageOf(error)}. Choose another --host or --port.`);
  }
  const { address, family, port: chosen } = server.address() as AddressInfo;
  return {
    url: `http://${family === "IPv6" ? `[${address}]` : address}:${chosen}`,
    drain: () => drain(server),
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}
