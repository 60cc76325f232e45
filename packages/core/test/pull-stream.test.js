import { expect, test } from "vitest";
import { PullStream } from "../dist/index.js";

/** Gives its items in turn, and throws any that is an error. */
class Listed extends PullStream {
  closings = 0;

  constructor(...items) {
    super();
    this.items = items;
  }

  async pull() {
    const item = this.items.shift();
    if (item instanceof Error) throw item;
    return item;
  }

  explain(error) {
    return new Error(`In the list: ${error.message}`);
  }

  close() {
    this.closings++;
  }
}

test("a stream is closed once when it ends", async () => {
  const stream = new Listed([1], [2]);
  const seen = [];
  for await (const item of stream) seen.push(item);
  await stream.return();
  expect([seen, stream.closings]).toEqual([[[1], [2]], 1]);
});

test("a stream that is left early is closed, and gives no more", async () => {
  const stream = new Listed([1], [2]);
  for await (const _ of stream) break;
  expect([(await stream.next()).done, stream.closings]).toEqual([true, 1]);
});

test("a stream that fails is closed, and explains the failure", async () => {
  const stream = new Listed(new Error("a bad page"), [2]);
  await expect(stream.next()).rejects.toThrow("In the list: a bad page");
  expect([(await stream.next()).done, stream.closings]).toEqual([true, 1]);
});
