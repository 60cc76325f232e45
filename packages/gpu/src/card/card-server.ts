import type { MessagePort } from "node:worker_threads";
import { errorToData, MillraceError, messageOf } from "@millrace/core";
import { labelOf, type Route, requestDevice } from "../driver/adapters.ts";
import { gpuFailure } from "../link/channel.ts";
import { type CardShare, divideCap } from "../link/division.ts";
import type { Reply, Request } from "../link/protocol.ts";
import { Connection, type Ledger } from "./connection.ts";
import { type Buffers, Submitter } from "./submitter.ts";
import { UserKernels } from "./user-kernels.ts";

export interface CardOptions extends Route, CardShare {
  readonly ledger: Ledger;
}

type Order = Exclude<Request, { parcels: unknown }>;

interface Client {
  readonly port: MessagePort;
  readonly buffers: Buffers;
  readonly orders: Order[];
  parcels: readonly Uint8Array[];
  /** Once it has failed or left. Its later orders may rest on one that did not run. */
  isEnded: boolean;
}

const NO_PARCEL = new Uint8Array(0);

/**
 * A device that several threads share. A card takes about 70 ms to open a device and 50 ms to close one,
 * does so one at a time, and meanwhile holds up the calls to all its others.
 */
export class CardServer {
  readonly #connection: Connection;
  readonly #submitter: Submitter;
  readonly #userKernels: UserKernels;
  /** In the order that they came. */
  readonly #clients = new Set<Client>();
  #pumping: Promise<void> | undefined;
  /** Users' functions wait for the device between calls, so they run beside the submits, one at a time. */
  #mapping: Promise<unknown> = Promise.resolve();

  static async open(options: CardOptions, bell: Int32Array): Promise<CardServer> {
    const device = await requestDevice(options).catch((error) => {
      throw error instanceof MillraceError
        ? error
        : gpuFailure(labelOf(options), `it could not be opened (${messageOf(error)})`);
    });
    return new CardServer(new Connection(device, labelOf(options), options.capBytes, options.ledger, bell), options);
  }

  private constructor(connection: Connection, share: CardShare) {
    const division = divideCap(share);
    this.#connection = connection;
    this.#submitter = new Submitter(connection, division);
    this.#userKernels = new UserKernels(connection, division.userBytes);
  }

  /** Answers a thread's requests. Disposing of the result frees that thread's part of the cap. */
  serve(port: MessagePort): Disposable {
    const client: Client = { port, buffers: new Map(), orders: [], parcels: [], isEnded: false };
    this.#clients.add(client);
    port.on("message", (request: Request) => {
      if ("parcels" in request) client.parcels = request.parcels;
      else {
        client.orders.push(request);
        this.#pumping ??= this.#pump();
      }
    });
    return { [Symbol.dispose]: () => this.#dismiss(client) };
  }

  /** Only after this can its thread be ended: doing so in the middle of GPU work can abort the whole process. */
  async close(): Promise<void> {
    for (const client of this.#clients) this.#dismiss(client);
    await this.#pumping;
    await this.#mapping;
    await this.#connection.close();
  }

  #dismiss(client: Client): void {
    this.#clients.delete(client);
    client.isEnded = true;
    client.port.close();
    for (const buffer of client.buffers.values()) buffer.destroy();
  }

  /** The earliest thread goes first. It has one of the longest tasks, which would otherwise end long after the rest. */
  async #pump(): Promise<void> {
    for (;;) {
      await this.#submitter.makeRoom();
      const client = [...this.#clients].find(({ orders, isEnded }) => orders.length > 0 && !isEnded);
      if (!client) break;
      void this.#answer(client, client.orders.shift()!);
    }
    this.#pumping = undefined;
  }

  /** A submit is on the device's queue when this returns. */
  async #answer(client: Client, order: Order): Promise<void> {
    const parcel = order.parcel === undefined ? NO_PARCEL : client.parcels[order.parcel];
    const reply = (message: Reply) => client.port.postMessage(message);
    try {
      if ("submit" in order) await this.#submitter.submit(order.submit, client.buffers, parcel);
      else {
        const mapped = this.#mapping.then(() => this.#userKernels.run(order.mapping, parcel));
        this.#mapping = mapped.catch(() => {});
        await mapped;
      }
      if (!client.isEnded) reply({ id: order.id, peakBytes: this.#connection.peakBytes });
    } catch (error) {
      client.isEnded = true;
      reply({ failure: errorToData(await this.#explain(error)) });
    }
  }

  /** Losing the device detaches its mapped memory, and so shows first as an error of JavaScript's own. */
  async #explain(error: unknown): Promise<unknown> {
    if (error instanceof MillraceError) return error;
    return this.#connection.confirm().then(
      () => this.#connection.fail(messageOf(error)),
      (failure: unknown) => failure,
    );
  }
}
