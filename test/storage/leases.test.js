import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { MillraceError } from "@millrace/core";
import { Destination, Lease, Scratch } from "@millrace/engine";
import { storage, writeJson } from "@millrace/storage";
import { expect, onTestFinished, test, vi } from "vitest";
import { workspace } from "../support/files.js";

const HOUR = 3_600_000;

/** Writes a lease as another machine would, whose clock is ahead by `skew`. */
function renewElsewhere(folder, { number = 1, skew = 0, renewsEvery = 100 } = {}) {
  mkdirSync(`${folder}/leases`, { recursive: true });
  writeFileSync(
    `${folder}/next`,
    JSON.stringify({ host: "elsewhere", pid: 1, renewedAt: Date.now() + skew, renewsEvery }),
  );
  renameSync(`${folder}/next`, `${folder}/leases/${number}`);
}

/** To this process, it is as if it had been stopped for an hour. */
function pause() {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + HOUR });
  onTestFinished(() => vi.useRealTimers());
}

test.each([-HOUR, HOUR])("a live holder whose clock is %i ms off keeps its lease", async (skew) => {
  const folder = workspace()("held");
  const renew = () => renewElsewhere(folder, { skew, renewsEvery: 5000 });
  renew();
  const timer = setInterval(renew, 100);
  onTestFinished(() => clearInterval(timer));
  expect(await Lease.acquire(storage, folder)).toBeUndefined();
  expect(await Lease.acquireUnlessRenewed(storage, folder)).toBeUndefined();
});

test("a holder that is seen to miss its renewals loses its lease", async () => {
  const folder = workspace()("held");
  renewElsewhere(folder, { skew: -HOUR });
  const lease = await Lease.acquireUnlessRenewed(storage, folder);
  await lease.stop();
  expect(lease.isTakeover).toBe(true);
});

test("a lease that could be only half written is free again", async () => {
  const folder = workspace()("held");
  const createIfAbsent = (uri, bytes) =>
    uri.endsWith("/1") ? storage.createIfAbsent(uri, bytes) : Promise.reject(new Error("the disk is full"));
  await expect(Lease.acquire({ ...storage, createIfAbsent }, folder)).rejects.toThrow("the disk is full");
  const lease = await Lease.acquire(storage, folder);
  await lease.stop();
  expect(lease.isTakeover).toBe(false);
});

test("a holder that was paused goes on if nobody took over", async () => {
  const at = workspace();
  const lease = await Lease.acquire(storage, at("held"));
  pause();
  await writeJson(lease.fence(storage), at("result"), 1);
  await lease.release();
  expect(readFileSync(at("result"), "utf8")).toBe("1\n");
});

test.each([
  ["has taken over", (work) => renewElsewhere(work, { number: 2 })],
  ["has been and gone", (work) => rmSync(work, { recursive: true })],
  [
    "has gone, and a third has the first number again",
    (work) => {
      rmSync(work, { recursive: true });
      renewElsewhere(work);
    },
  ],
])("a job that was paused cannot publish if another %s", async (what, intrude) => {
  const at = workspace();
  const destination = await Destination.open(storage, at("out"), "job", { overwrite: true, inputs: [] });
  pause();
  intrude(at("out/_millrace"));
  writeFileSync(at("out/_SUCCESS"), "theirs");
  await expect(destination.publish({ add: [], keep: [], rows: 0 })).rejects.toThrow(/lease .* was taken over/);
  await destination.abandon(false).catch(() => {});
  expect(readFileSync(at("out/_SUCCESS"), "utf8")).toBe("theirs");
  expect(existsSync(at("out/_millrace/leases/2"))).toBe(what === "has taken over");
});

test("a job whose files went with its lease gives the takeover as the reason", async () => {
  const at = workspace();
  const [kept, lost] = await Promise.all(
    ["kept", "lost"].map((name) => Destination.open(storage, at(name), "job", { inputs: [] })),
  );
  const scratch = await Scratch.open(storage, at(), "0".repeat(24));
  pause();
  for (const folder of [at("lost/_millrace"), scratch.folder]) renewElsewhere(folder, { number: 2 });
  const gone = new MillraceError("storage", "Cannot write part-00000.parquet: it does not exist.");
  expect(await kept.fail(gone)).toBe(gone);
  for (const error of [await lost.fail(gone), await scratch.explain(gone)])
    expect(error.message).toMatch(/lease .* was taken over/);
});

test("a job that was paused leaves its scratch to the one that took it over", async () => {
  const scratch = await Scratch.open(storage, workspace()(), "0".repeat(24));
  pause();
  renewElsewhere(scratch.folder, { number: 2 });
  await scratch.remove();
  expect(existsSync(`${scratch.folder}/leases/2`)).toBe(true);
});

test("a job that was paused clears a full disk, on which it cannot renew", async () => {
  const at = workspace();
  const disk = { ...storage };
  const scratch = await Scratch.open(disk, at(), "0".repeat(24));
  const destination = await Destination.open(disk, at("out"), "job", { inputs: [] });
  await writeJson(storage, `${destination.staging}/part`, 1);
  disk.create = () => Promise.reject(new Error("the disk is full"));
  pause();
  await expect(destination.publish({ add: [], keep: [], rows: 0 })).rejects.toThrow("the disk is full");
  await destination.abandon(false);
  await scratch.remove();
  expect([scratch.folder, at("out/_millrace")].filter(existsSync)).toEqual([]);
});

test("a folder whose clearing up fails after it is published is free for the next job", async () => {
  const out = workspace()("out");
  const failing = { ...storage, removeFolder: () => Promise.reject(new Error("permission is denied")) };
  const first = await Destination.open(failing, out, "job", { inputs: [] });
  await expect(first.publish({ add: [], keep: [], rows: 0 })).rejects.toThrow("permission is denied");
  const next = await Destination.open(storage, out, "next", { overwrite: true, inputs: [] });
  await next.abandon(false);
  expect(readdirSync(out)).toEqual(["_SUCCESS"]);
});

test("a holder that has released its lease changes nothing more", async () => {
  const at = workspace();
  const lease = await Lease.acquire(storage, at("held"));
  await lease.release();
  await expect(writeJson(lease.fence(storage), at("result"), 1)).rejects.toThrow("given up");
});

test("clearing an output spares a live job, and finishes a publication that had begun", async () => {
  const at = workspace();
  const disk = { ...storage, move: () => Promise.reject(new Error("cut short")) };
  const destination = await Destination.open(disk, at("out"), "job", { inputs: [] });
  await writeJson(storage, `${destination.staging}/part`, 1);
  expect(await Destination.clear(storage, at("out"))).toBe(false);
  const changes = { add: [{ path: "part", staged: "part" }], keep: [], rows: 1 };
  await expect(destination.publish(changes)).rejects.toThrow("cut short");
  await destination.abandon(true);
  expect(await Destination.clear(storage, at("out"))).toBe(true);
  expect(readdirSync(at("out")).sort()).toEqual(["_SUCCESS", "part"]);
});
