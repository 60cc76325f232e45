import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { readRows } from "../support/duckdb.js";
import { repository } from "../support/files.js";
import { findProgram } from "../support/programs.js";
import { hasRedis } from "../support/servers.js";
import { clicksSpec, clusterForTest, filesUnder, shutGate, startRun, WITH_GATE, writeClicks } from "./support.js";

const GROUP = 4321;
/** Runs a command as another user of the group, who lets nobody read what they write. */
const AS_ANOTHER = [
  "setpriv",
  "--reuid=4322",
  "--regid=4322",
  `--groups=${GROUP}`,
  "sh",
  "-c",
  'umask 077; exec "$@"',
  "sh",
];

/** It takes root, and a Node and a checkout that others may read. */
function canSwitchUser() {
  if (process.getuid?.() !== 0 || !findProgram("setpriv")) return false;
  try {
    const command = [...AS_ANOTHER.slice(1), process.execPath, "--check", `${repository}/bin/millrace.js`];
    return execFileSync(AS_ANOTHER[0], command, { stdio: "pipe" }).length === 0;
  } catch {
    return false;
  }
}

test.skipIf(!hasRedis || !canSwitchUser())(
  "a worker of another user works in a group's folder, which others cannot enter",
  async () => {
    const cluster = await clusterForTest();
    chmodSync(cluster.at(), 0o755);
    const input = await writeClicks(cluster.at("clicks.parquet"));
    const worker = await cluster.addWorker("other", WITH_GATE, { launcher: AS_ANOTHER });
    const refused = await startRun(cluster, input, clicksSpec()).finished;
    expect(refused.stderr).toMatch(/permission is denied.* a group that all share, with mode 2770/);

    const team = cluster.at("team");
    mkdirSync(team);
    chownSync(team, 0, GROUP);
    chmodSync(team, 0o2775);
    const gate = shutGate(`${team}/gate`);
    chmodSync(`${team}/gate`, 0o770);
    const [scratch, out] = [`${team}/scratch`, `${team}/out`];
    const run = startRun(cluster, input, clicksSpec({ transform: gate }), { out, flags: ["--scratch", scratch] });
    await gate.holder([worker]);
    const modeOf = (path) => statSync(path).mode & 0o7777;
    const jobs = filesUnder(scratch).filter((name) => !name.includes("/"));
    expect(jobs.map((name) => modeOf(`${scratch}/${name}`))).toEqual([0o2770, 0o2770]);
    gate.open();
    await run.report();
    expect(await readRows(out)).toHaveLength(600);
    const parts = filesUnder(out).filter((name) => name.endsWith(".parquet"));
    expect(new Set(parts.map((name) => modeOf(`${out}/${name}`)))).toEqual(new Set([0o640]));
    expect(filesUnder(scratch)).toEqual([]);
  },
);
