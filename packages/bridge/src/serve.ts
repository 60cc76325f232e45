// The protocol: a line of JSON for each message, on stdin and stdout. A call gets any number of `progress` lines, and
// then one of `result`, `error` or `bytes`, which that many bytes follow.

import { rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { errorToData, Semaphore, sumOf, throwIfAborted } from "@millrace/core";
import type { Progress } from "@millrace/engine";
import { Payload } from "./pulled-stream.ts";
import { Session } from "./session.ts";
import { decode, encode } from "./values.ts";

interface Message {
  /** A method of `Session`, and its arguments. */
  readonly call?: readonly [Exclude<keyof Session, "job">, ...unknown[]];
  /** Objects that the client has let go of. There is no reply. */
  readonly release?: readonly number[];
  /** Stops the call in hand. This text is then sent as a line, up to which the client discards what it reads. */
  readonly cancel?: string;
  /** The client's own, since a notebook changes them long after the child has started. */
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

const PROGRESS_MILLISECONDS = 100;
/** How long jobs get to clean up once the client has gone. */
const LEAVING_MILLISECONDS = 5000;
/** A row's call is over too soon to cancel, so it is spared the cost of a signal. */
const INSTANT: readonly string[] = ["transformRow"];

function follow({ cwd, env }: Message): void {
  if (cwd) process.chdir(cwd);
  if (!env) return;
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
}

/** Undefined for the start of a line that Ctrl-C cut short. A `cancel` follows it. */
function messageIn(line: string): Message | undefined {
  try {
    return line ? (decode(line) as Message) : undefined;
  } catch {
    return undefined;
  }
}

/** Answers one call at a time until stdin closes, as it does however the client ends. */
export function serve(temporaryFolder: string): void {
  const write = process.stdout.write.bind(process.stdout);
  // A plugin that prints must not reach the client's end of the protocol.
  process.stdout.write = process.stderr.write.bind(process.stderr);
  const session = new Session();
  const queue = new Semaphore();
  let latest: AbortController | undefined;
  let progressAt = 0;

  function onProgress(progress: Progress): void {
    if (Date.now() < progressAt) return;
    progressAt = Date.now() + PROGRESS_MILLISECONDS;
    write(encode({ progress }));
  }

  async function answer(message: Message, signal: AbortSignal | undefined): Promise<void> {
    const [method, ...args] = message.call!;
    try {
      throwIfAborted(signal);
      follow(message);
      session.job = { signal, onProgress };
      const result: unknown = await Reflect.apply(session[method], session, args);
      if (!(result instanceof Payload)) return void write(encode({ result: result ?? null }));
      process.stdout.cork();
      write(encode({ bytes: sumOf(result.chunks, ({ length }) => length) }));
      for (const chunk of result.chunks) write(chunk);
      process.stdout.uncork();
    } catch (error) {
      write(encode({ error: errorToData(error) }));
    }
  }

  function enqueue(work: () => unknown): void {
    queue.run(work).catch((error: unknown) => console.error(error));
  }

  function leave(): void {
    latest?.abort();
    setTimeout(() => process.exit(1), LEAVING_MILLISECONDS);
    enqueue(() => session.release().finally(() => process.exit()));
  }

  // Without a reader, there is only cleaning up left to do.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  process.once("SIGTERM", leave);
  createInterface({ input: process.stdin })
    .on("line", (line) => {
      const message = messageIn(line);
      if (message?.release) enqueue(() => session.release(message.release));
      if (message?.call) {
        latest = INSTANT.includes(message.call[0]) ? undefined : new AbortController();
        const signal = latest?.signal;
        enqueue(() => answer(message, signal));
      }
      if (message?.cancel) {
        latest?.abort();
        enqueue(() => write(`\n${message.cancel}\n`));
      }
    })
    .on("close", () => {
      // The client removes it too, unless it was killed.
      process.once("exit", () => rmSync(temporaryFolder, { recursive: true, force: true }));
      leave();
    });
}
