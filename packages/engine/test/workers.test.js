import { MessageChannel } from "node:worker_threads";
import { openWorker, startSpareWorker } from "@millrace/engine/workers";
import { expect, test, vi } from "vitest";

test("the spare worker serves a job on the CPU, but not one on a GPU, whose lock it lacks", () => {
  const started = [];
  class Worker {
    terminate = vi.fn();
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
  expect(openWorker(new MessageChannel().port1)).toBe(started[2]);
  expect(started[1].terminate).toHaveBeenCalled();
  builtIn.mockRestore();
});
