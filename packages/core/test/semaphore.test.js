import { setImmediate } from "node:timers/promises";
import { Semaphore } from "@millrace/core";
import { expect, test } from "vitest";

test("calls start in order, no more at once than its size, and a failure holds none up", async () => {
  const semaphore = new Semaphore(0);
  const [started, finishers] = [[], []];
  const work = (number) => () => {
    started.push(number);
    return new Promise((resolve, reject) => finishers.push(() => (number === 0 ? reject : resolve)(number)));
  };
  const results = Promise.allSettled([0, 1, 2].map((number) => semaphore.run(work(number))));
  const startedAfter = async (change) => {
    change();
    await setImmediate();
    return [...started];
  };
  expect(await startedAfter(() => {})).toEqual([]);
  expect(await startedAfter(() => semaphore.resize(2))).toEqual([0, 1]);
  expect(await startedAfter(finishers[0])).toEqual([0, 1, 2]);
  for (const finish of finishers) finish();
  expect(await results).toMatchObject([{ reason: 0 }, { value: 1 }, { value: 2 }]);
});
