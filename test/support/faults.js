import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * What goes wrong between a client and an object store:
 * - `unavailable`: status 503, and the store never sees the request
 * - `cut`: the connection drops half way through the answer's body
 * - `stall`: half of the body, then silence
 * - `lose`: the store does the work, but its answer never arrives
 */
export class Faults {
  #rules = [];
  /** How many faults have happened. */
  injected = 0;

  /** Spoils every `every`th request that `when` accepts, `times` times. `when` gets `{ method, url, headers }`. */
  add(kind, { times = 1, every = 1, when = () => true } = {}) {
    this.#rules.push({ kind, times, every, when, seen: 0 });
  }

  clear() {
    this.#rules = [];
    this.injected = 0;
  }

  pick(request) {
    const rule = this.#rules.find((each) => each.times > 0 && each.when(request) && ++each.seen % each.every === 0);
    if (!rule) return undefined;
    rule.times--;
    this.injected++;
    return rule.kind;
  }
}

/**
 * Serves `answer(request, body)`, which gives `{ status, headers, body }`, on a loopback port, subject to `faults`.
 * `requests` logs the method, URL, headers and the size of the answer.
 */
export async function serveWithFaults(answer) {
  const faults = new Faults();
  const requests = [];

  async function handle(request, response) {
    const received = await buffer(request);
    const fault = faults.pick(request);
    const reply = fault === "unavailable" ? { status: 503 } : await answer(request, received);
    const body = Buffer.from(reply.body ?? "");
    requests.push({ method: request.method, url: request.url, headers: request.headers, bytes: body.length });
    if (fault === "lose" || (fault === "cut" && body.length === 0)) return response.destroy();
    if (fault === "stall" && body.length === 0) return;
    response.writeHead(reply.status, { "content-length": body.length, ...reply.headers });
    if (fault !== "cut" && fault !== "stall") return response.end(body);
    response.write(body.subarray(0, body.length >> 1), () => fault === "cut" && response.destroy());
  }

  const server = createServer((request, response) => handle(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");

  async function close() {
    server.close().closeAllConnections();
    await once(server, "close");
  }

  return { endpoint: `http://127.0.0.1:${server.address().port}`, faults, requests, close };
}

/** A proxy for an S3 server. It leaves the Host header as it is, so that signatures stay valid. */
export const startFaultyProxy = (endpoint) =>
  serveWithFaults(async ({ method, url, headers }, body) => {
    const [response] = await once(forward(endpoint, { method, path: url, headers }).end(body), "response");
    const { "transfer-encoding": _, ...kept } = response.headers;
    return { status: response.statusCode, headers: kept, body: await buffer(response) };
  });
