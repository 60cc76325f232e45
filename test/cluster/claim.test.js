import { expect, test } from "vitest";
import { Holders } from "../../packages/cluster/dist/executor/holders.js";
import { Claim } from "../../packages/cluster/dist/worker/claim.js";

test("a heartbeat that comes before a task's start does not make its worker seem lost", async () => {
  const [holders, states, warnings] = [new Holders(), [], []];
  async function publish(_channel, text) {
    const { ticket, worker, state } = JSON.parse(text);
    states.push(state);
    holders.note(ticket, worker, state === "started", (warning) => warnings.push(warning));
  }
  const claimant = { id: "worker", link: { redis: { publish } }, lockMilliseconds: 3000 };
  const claim = new Claim({ id: "ticket", data: { job: "job" } }, claimant, Date.now());
  for (const state of ["running", "started", "running"]) await claim.tell({ state, progress: 0 });
  expect([states, warnings]).toEqual([["started", "running"], []]);
});
