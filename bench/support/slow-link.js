// A loopback proxy that makes a local object store as slow as a real one. It runs in the benchmark's own process.
import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** Timers are not exact, so a connection may run this far ahead of its pace, or catch up by as much. */
const SLACK_MILLISECONDS = 5;

/** Each request waits before its first byte, and each connection has a top speed. `requests` lists what it has served. */
export async function startSlowLink(storePort, { delayMilliseconds = 30, megabytesPerSecond = 80 } = {}) {
  const agent = new Agent({ keepAlive: true });
  const requests = [];

  async function* paced(chunks) {
    let due = performance.now();
    for await (const chunk of chunks) {
      due = Math.max(due, performance.now() - 2 * SLACK_MILLISECONDS) + chunk.length / (megabytesPerSecond * 1000);
      if (due - performance.now() > SLACK_MILLISECONDS) await sleep(due - performance.now());
      yield chunk;
    }
  }

  async function forward(incoming, outgoing) {
    const { method, url: path, headers } = incoming;
    requests.push({ method, path, range: headers.range, at: performance.now() });
    await sleep(delayMilliseconds);
    const onward = request({ host: "127.0.0.1", port: storePort, method, path, headers, agent });
    const [[answer]] = await Promise.all([once(onward, "response"), pipeline(incoming, paced, onward)]);
    await pipeline(answer, paced, outgoing.writeHead(answer.statusCode, answer.headers));
  }

  const server = createServer((incoming, outgoing) => forward(incoming, outgoing).catch(() => outgoing.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    requests,
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
