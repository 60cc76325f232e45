import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { startCli } from "../support/cli.js";
import { startCluster, until } from "../support/cluster.js";
import { writeQuery } from "../support/duckdb.js";

export const GATE_PLUGIN = fileURLToPath(new URL("gate-plugin.js", import.meta.url));
export const WITH_GATE = ["--plugin", GATE_PLUGIN];

export async function clusterForTest(options) {
  const cluster = await startCluster(options);
  onTestFinished(() => cluster.close());
  return cluster;
}

/** The test's side of a Gate operator. It starts shut. */
export function shutGate(folder) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/shut`, "");
  const holds = (worker) => existsSync(`${folder}/held-${worker.child.pid}`);
  return {
    op: { op: "Gate", folder },
    /** Resolves to one of these workers, once it has a task at the gate. */
    holder: (workers) => until(() => workers.find(holds), "a task to reach the gate"),
    open: () => rmSync(`${folder}/shut`),
  };
}

export const writeClicks = (path) =>
  writeQuery(path, "SELECT 'u' || (i * i % 53) AS user, (i * 7 % 101)::DOUBLE AS price, i AS row FROM range(600) t(i)");

/** Gates hold the fit or the transform. They change no value, so every such spec has the same output. */
export const clicksSpec = ({ fit, transform } = {}) => ({
  branches: [
    { columns: ["user"], ops: [{ op: "Categorify" }] },
    { columns: ["price"], ops: [...(fit ? [fit.op] : []), { op: "Normalize" }] },
    { columns: ["row"], ops: transform ? [transform.op] : [] },
  ],
});

/** Starts `millrace run` on the cluster, in three tasks a stage. */
export function startRun(cluster, input, spec, { out = cluster.at("out"), flags = [], env } = {}) {
  writeFileSync(cluster.at("spec.json"), JSON.stringify(spec));
  const run = startCli(
    [
      "run",
      input,
      "--workflow",
      cluster.at("spec.json"),
      "--out",
      out,
      "--json",
      ...WITH_GATE,
      ...cluster.flags,
      ...flags,
    ],
    { env: { MILLRACE_TUNING: '{"taskRows":200}', ...env } },
  );
  onTestFinished(() => run.child.kill("SIGKILL"));
  async function report() {
    const { status, stdout, stderr } = await run.finished;
    if (status !== 0) throw new Error(`The job ended with status ${status}: ${stderr}`);
    return JSON.parse(stdout);
  }
  return { ...run, report };
}

export const filesUnder = (folder) => (existsSync(folder) ? readdirSync(folder, { recursive: true }) : []);
