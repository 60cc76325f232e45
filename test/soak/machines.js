// Workers that share no disk, processes or host name with anything else, as far as this system allows.
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";

const NAMESPACES = ["--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"];
const OWN_DISK = ["sh", "-c", 'mount -t tmpfs disk "$TMPDIR" && exec "$@"', "sh"];

/** The first way to make namespaces that works: as root, or as root of a namespace of users. Empty if none does. */
export function findLauncher(disk) {
  const ways = [[], ["--user", "--map-root-user"]].map((user) => ["unshare", ...user, ...NAMESPACES, ...OWN_DISK]);
  const works = ([program, ...words]) =>
    spawnSync(program, [...words, "true"], { env: { ...process.env, TMPDIR: disk } }).status === 0;
  return ways.find(works) ?? [];
}

/** In namespaces, every worker has a disk of its own at the same path, which goes when the worker does. */
export async function startMachine(cluster, name, launcher) {
  const disk = launcher.length > 0 ? cluster.at("disk") : cluster.at(`disk-${name}`);
  mkdirSync(disk, { recursive: true });
  const worker = await cluster.addWorker(name, ["--memory", "512MiB"], { env: { TMPDIR: disk }, launcher });
  const { pid: outer } = worker.child;
  const pid = launcher.length > 0 ? Number(readFileSync(`/proc/${outer}/task/${outer}/children`, "utf8")) : outer;
  return { ...worker, signal: (name) => process.kill(pid, name) };
}
