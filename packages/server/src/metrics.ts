import type { Scope, Vector } from "@millrace/core";
import { countValid, elementsOf, validityOf } from "@millrace/kernels";
import { idOriginOf, type RowTransformer } from "@millrace/ops";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

/** Ids below this are padding and the missing value. From it to the vocabulary, they are unknown values. */
const FIRST_UNKNOWN_ID = 2;

type Tally = Map<string, { total: number; matching: number }>;

function add(tally: Tally, column: string, total: number, matching: number): void {
  const sums = tally.get(column) ?? { total: 0, matching: 0 };
  sums.total += total;
  sums.matching += matching;
  tally.set(column, sums);
}

/** What the server has seen, for Prometheus. Columns are tallied in plain maps, which cost a request far less. */
export class Metrics {
  readonly registry = new Registry();
  readonly #registers = [this.registry];
  readonly requests = new Counter({
    name: "millrace_requests_total",
    help: "Requests to transform rows, by HTTP status.",
    labelNames: ["status"],
    registers: this.#registers,
  });
  readonly seconds = new Histogram({
    name: "millrace_request_seconds",
    help: "The time taken to answer them.",
    buckets: [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1],
    registers: this.#registers,
  });
  readonly reloads = new Counter({
    name: "millrace_reloads_total",
    help: "Newer workflows that were loaded, or that failed to load.",
    labelNames: ["result"],
    registers: this.#registers,
  });
  readonly #rows = new Counter({ name: "millrace_rows_total", help: "Rows received.", registers: this.#registers });
  readonly #nulls = this.#share("inputs", "null", "Values of an input");
  readonly #unseen = this.#share("ids", "unseen", "Ids of an output");

  constructor() {
    collectDefaultMetrics({ register: this.registry });
  }

  observe(
    scope: Scope,
    { inputs, program }: RowTransformer,
    given: readonly Vector[],
    outputs: readonly Vector[],
  ): void {
    this.#rows.inc(given[0]?.length ?? 0);
    for (const [at, vector] of given.entries()) {
      const valid = validityOf(scope, vector);
      add(this.#nulls, inputs[at].name, vector.length, valid ? vector.length - countValid(scope, valid) : 0);
    }
    for (const [at, { name, slot }] of program.outputs.entries()) {
      const origin = idOriginOf(slot);
      const ids = origin && elementsOf(scope, outputs[at]);
      if (!origin || ids?.layout !== "fixed") continue;
      let unseen = 0;
      for (let row = 0; row < ids.length; row++) {
        const id = ids.values[row];
        if (ids.valid?.[row] !== 0 && id >= FIRST_UNKNOWN_ID && id < origin.reservedIds) unseen++;
      }
      add(this.#unseen, name, ids.length, unseen);
    }
  }

  /** Two counters by column, and their ratio. */
  #share(whole: string, part: string, subject: string): Tally {
    const tally: Tally = new Map();
    const shared = { labelNames: ["column"], registers: this.#registers };
    const count = (name: string, help: string, key: "total" | "matching") =>
      new Counter({
        ...shared,
        name,
        help,
        collect() {
          this.reset();
          for (const [column, sums] of tally) this.inc({ column }, sums[key]);
        },
      });
    count(`millrace_${whole}_total`, `${subject}.`, "total");
    count(`millrace_${part}_total`, `${subject} that were ${part}.`, "matching");
    new Gauge({
      ...shared,
      name: `millrace_${part}_rate`,
      help: `${subject} that were ${part}, as a share of all since the server started.`,
      collect() {
        for (const [column, { total, matching }] of tally) this.set({ column }, matching / Math.max(1, total));
      },
    });
    return tally;
  }
}
