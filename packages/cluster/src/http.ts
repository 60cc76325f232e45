import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { usageError } from "@millrace/core";
import type { Hono } from "hono";

export interface Listening extends Disposable {
  readonly url: string;
}

export function listen(app: Hono, hostname: string, port: number): Promise<Listening> {
  if (port > 65535) throw usageError(`--port is ${port}, but the highest is 65535.`);
  return new Promise((resolve, reject) => {
    // The storage SDKs use the platform's own Request and Response.
    const server = serve({ fetch: app.fetch, hostname, port, overrideGlobalObjects: false }, (address: AddressInfo) =>
      resolve({
        url: `http://${hostname.includes(":") ? `[${hostname}]` : hostname}:${address.port}`,
        [Symbol.dispose]: () => server.close().closeAllConnections(),
      }),
    ) as Server;
    server.on("error", ({ message }) =>
      reject(usageError(`Cannot listen on ${hostname}, port ${port}: ${message}. Choose another --host or --port.`)),
    );
  });
}
