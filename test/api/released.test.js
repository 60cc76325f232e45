// What a release made public stays. New names are free to join, so this asks only that none has gone.
import { cpSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli, startCli } from "../support/cli.js";
import { startCluster } from "../support/cluster.js";
import { fixture } from "../support/files.js";
import { project, shell } from "../support/manual.js";
import { hasRedis } from "../support/servers.js";
import { flagsIn, namesIn } from "./public-names.js";

const released = JSON.parse(readFileSync(fixture("released/0.1.0.json"), "utf8"));
const absent = (wanted, found) => wanted.filter((name) => !found.includes(name));

/** The routes that a server answers as it does a path that it has never had. */
async function absentRoutes(origin, routes) {
  const answer = async (method, path) => (await fetch(origin + path, { method })).text();
  const unknown = await answer("GET", "/api/unknown");
  const answers = await Promise.all(routes.map((route) => answer(...route.split(" "))));
  return routes.filter((_, at) => answers[at] === unknown);
}

test("a program written against the release gets the results that it did, also from what the release saved", async () => {
  const at = project();
  cpSync(fixture("released/program"), at(), { recursive: true, filter: (path) => !path.endsWith("results.json") });
  await shell(at, "node main.js");
  const resultsIn = (path) => JSON.parse(readFileSync(path, "utf8"));
  expect(resultsIn(at("results.json"))).toMatchObject(resultsIn(fixture("released/program/results.json")));
});

test.each(Object.entries(released.modules))("%s keeps its exports, members and options", async (name, wanted) => {
  expect(absent(wanted, namesIn(await import(name)))).toEqual([]);
});

test.each(Object.entries(released.commands))("millrace %s keeps its flags", async (command, wanted) => {
  expect(absent(wanted, flagsIn((await cli([command, "--help"])).stdout))).toEqual([]);
});

test("millrace serve keeps its routes", async () => {
  const server = startCli(["serve", "--workflow", fixture("saved-workflows/version-1/workflow"), "--port", "0"]);
  onTestFinished(() => void server.child.kill("SIGKILL"));
  const origin = await vi.waitFor(() => server.output.stderr.match(/http:\S+/)[0], { timeout: 60_000 });
  expect(await absentRoutes(origin, [...released.routes.serve, "GET /control"])).toEqual(["GET /control"]);
});

test.skipIf(!hasRedis)("the worker and the coordinator keep their routes", async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.close());
  const flags = ["--scratch", cluster.scratch, "--allow", cluster.at(), "--port", "0"];
  const [worker, coordinator] = await Promise.all([
    cluster.addWorker("worker", ["--port", "0"]),
    cluster.addService(["coordinator", ...flags]),
  ]);
  expect(await absentRoutes(worker.url, released.routes.worker)).toEqual([]);
  expect(await absentRoutes(coordinator.url, released.routes.coordinator)).toEqual([]);
});
