// What the thread that owns a card runs.
import { parentPort } from "node:worker_threads";
import { errorToData } from "@millrace/core";
import { openCard, type Reply, ring } from "@millrace/gpu";
import { compileKernels } from "@millrace/kernels";
import type { CardMessage, CardOrder, CardSetup } from "./messages.ts";

const post = (message: CardMessage) => parentPort!.postMessage(message);

function serve({ options, bell, closed }: CardSetup): void {
  const opening = openCard(options, bell).then(
    (server) => ({ server }),
    (error: unknown) => ({ failure: errorToData(error) }),
  );
  void opening.then((opened) => post("failure" in opened ? opened : "open"));
  const served = new Map<number, Disposable>();
  let closing: Promise<void> | undefined;
  // One port carries all the orders, so a thread's memory is freed before its successor can ask for any.
  parentPort!.on("message", async (order: CardOrder) => {
    const opened = await opening;
    if (order === "close") {
      closing ??= "server" in opened ? opened.server.close() : undefined;
      await closing;
      ring(closed);
      post("closed");
    } else if (!order.port) {
      served.get(order.id)?.[Symbol.dispose]();
      served.delete(order.id);
    } else if ("server" in opened) served.set(order.id, opened.server.serve(order.port));
    else order.port.postMessage(opened satisfies Reply);
  });
}

// For the self-test, while the main thread lists the cards.
compileKernels();
parentPort!.once("message", serve);
