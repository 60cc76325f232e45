// Redis as services offer it: a primary and a replica behind one address, or shards in cluster mode.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { until } from "./cluster.js";
import { freePort, startRedis } from "./servers.js";

/** Has a server on loopback pass each new connection on to the port that `portOf` then gives. */
export async function forward(server, event, portOf) {
  const sockets = new Set();
  server.on(event, (client) => {
    const upstream = connect(portOf(), "127.0.0.1");
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("error", () => {}).on("close", () => sockets.delete(from) && to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  function close() {
    server.close();
    for (const socket of sockets) socket.destroy();
  }
  return { port: server.address().port, close };
}

const SYNC_AT_ONCE = ["--repl-diskless-sync-delay", "0"];
const isInSync = async (replica) => /master_link_status:up/.test(await replica.ask("INFO", "replication"));

/** What becomes of the old primary. Unless it crashes, its connections stay open. */
export const FAILOVERS = {
  crashes: (old) => old.stop(),
  "goes silent": (old) => old.signal("SIGSTOP"),
  "becomes a replica": (old, next) => old.ask("REPLICAOF", "127.0.0.1", next.port),
};

/** As with a name in DNS, only new connections follow `failOver`. */
export async function startReplicatedRedis() {
  const first = await startRedis({ settings: SYNC_AT_ONCE });
  const second = await startRedis({ settings: [...SYNC_AT_ONCE, "--replicaof", "127.0.0.1", `${first.port}`] });
  await until(() => isInSync(second));
  let primary = first;
  const address = await forward(createServer(), "connection", () => primary.port);
  return {
    url: `redis://127.0.0.1:${address.port}`,
    ask: (...command) => primary.ask(...command),
    /** The replica is cut loose first, so it lacks the last writes. */
    async failOver(how) {
      await second.ask("REPLICAOF", "NO", "ONE");
      await FAILOVERS[how](first, second);
      primary = second;
    },
    async close() {
      address.close();
      await Promise.all([first.close(), second.close()]);
    },
  };
}

/** Two shards. `url` is of the one without Millrace's keys, and `failOver` moves those to a replica of the other. */
export async function startRedisCluster() {
  async function startNode() {
    const bus = await freePort();
    const settings = [...SYNC_AT_ONCE, "--cluster-enabled", "yes", "--cluster-port", `${bus}`];
    return Object.assign(await startRedis({ settings, password: "hunter2" }), { bus });
  }
  const nodes = [await startNode(), await startNode(), await startNode()];
  const [entry, owner, replica] = nodes;
  const slot = await entry.ask("CLUSTER", "KEYSLOT", "{millrace}");
  await owner.ask("CLUSTER", "ADDSLOTS", slot);
  await entry.ask("CLUSTER", "ADDSLOTSRANGE", 0, slot - 1, slot + 1, 16383);
  for (const [at, node] of nodes.entries()) await node.ask("CLUSTER", "SET-CONFIG-EPOCH", at + 1);
  for (const node of [entry, replica]) await node.ask("CLUSTER", "MEET", "127.0.0.1", owner.port, owner.bus);
  for (const node of nodes) await until(async () => /cluster_state:ok/.test(await node.ask("CLUSTER", "INFO")));
  await replica.ask("CONFIG", "SET", "masterauth", "hunter2");
  await replica.ask("CLUSTER", "REPLICATE", await owner.ask("CLUSTER", "MYID"));
  await until(() => isInSync(replica));
  let primary = owner;
  return {
    url: entry.url,
    ask: (...command) => primary.ask(...command),
    async failOver() {
      await owner.stop();
      await replica.ask("CLUSTER", "FAILOVER", "TAKEOVER");
      primary = replica;
    },
    close: () => Promise.all(nodes.map((node) => node.close())),
  };
}
