import { openWorker, startSpareWorker } from "@millrace/engine/workers";
import { expect, test, vi } from "vitest";

test("spare workers run tasks, but never own a card, whose lock they lack", () => {
  const started = [];
  class Worker {
    constructor() {
      started.push(this);
    }
    unref() {}
    on = () => this;
    off = () => this;
  }
  const builtIn = vi.spyOn(process, "getBuiltinModule").mockReturnValue({ Worker });
  startSpareWorker();
  expect(openWorker()).toBe(started[0]);
  startSpareWorker();
  startSpareWorker(2);
  expect(started).toHaveLength(3);
  expect(openWorker("gpu-thread")).toBe(started[3]);
  expect([openWorker(), openWorker(), openWorker()].map((worker) => started.indexOf(worker))).toEqual([1, 2, 4]);
  builtIn.mockRestore();
});
