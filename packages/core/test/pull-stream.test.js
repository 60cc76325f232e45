import { expect, test } from "vitest";
import { PullStream, pollable } from "../dist/index.js";

/** Gives its items in turn, throws any that is an error, and waits for any that is a function. */
class Listed extends PullStream {
  closings = 0;

  constructor(...items) {
    super();
    this.items = items;
  }

  pull() {
    const item = this.items.shift();
    if (item instanceof Error) throw item;
    return typeof item === "function" ? item() : item;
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

test("values that are at hand come with no promise, and the others after one", async () => {
  const stream = new Listed([1], async () => {}, [2]);
  expect(stream.poll()).toEqual([1]);
  await expect(stream.poll()).resolves.toBeUndefined();
  expect([stream.poll(), stream.poll(), stream.closings]).toEqual([[2], undefined, 1]);
});

test("a wait that fails closes the stream, and is explained", async () => {
  const stream = new Listed(() => Promise.reject(new Error("a lost connection")), [2]);
  await expect(stream.next()).rejects.toThrow("In the list: a lost connection");
  expect([stream.poll(), stream.closings]).toEqual([undefined, 1]);
});

test("a generator can be polled, and is returned from when it is ended", async () => {
  const events = [];
  async function* generate() {
    try {
      yield* [[1], [2]];
    } finally {
      events.push("closed");
    }
  }
  const stream = pollable(generate());
  await stream.poll();
  events.push(stream.poll());
  await stream.end();
  expect(events).toEqual([[1], "closed"]);
});
