import { Hono } from "hono";
import type { Logger } from "./log.ts";
import { refusedConnection } from "./redis/clients.ts";
import type { Link } from "./redis/link.ts";
import { isRefusal, reasonOf } from "./redis/refusals.ts";

/** Whether Redis does what a service asks of it. An open connection is no proof: the server may be silent, or a replica. */
export class Health<Duty extends string> {
  readonly #link: Link;
  readonly #log: Logger;
  readonly #failures = new Map<Duty, unknown>();
  #logged: "well" | "away" | "shut out" = "well";

  constructor(link: Link, log: Logger) {
    this.#link = link;
    this.#log = log;
    link.redis.on("reconnecting", () => this.#logChange());
  }

  /** Why the service cannot work, if so. */
  get trouble(): string | undefined {
    const { redis } = this.#link;
    const refusal = refusedConnection(redis);
    if (!refusal && redis.status !== "ready") return "no connection to Redis";
    const [failure] = refusal ? [refusal] : this.#failures.values();
    return failure === undefined ? undefined : `Redis: ${reasonOf(failure)}`;
  }

  /** The server's reason, if it refused the last try at this duty and will refuse the next. */
  refusalOf(duty: Duty): string | undefined {
    const failure = this.#failures.get(duty);
    return failure !== undefined && isRefusal(failure) ? reasonOf(failure) : undefined;
  }

  /** A duty that has failed counts against the service until it succeeds. */
  async watch<T>(duty: Duty, attempt: Promise<T>): Promise<T> {
    try {
      const result = await attempt;
      this.#failures.delete(duty);
      return result;
    } catch (error) {
      this.#failures.set(duty, error);
      throw error;
    } finally {
      this.#logChange();
    }
  }

  #logChange(): void {
    const reason = this.trouble;
    const state = reason === undefined ? "well" : refusedConnection(this.#link.redis) ? "shut out" : "away";
    if (state === this.#logged) return;
    this.#logged = state;
    if (reason) this.#log.warn({ reason }, state === "away" ? "Redis is away" : "Redis refuses to connect");
    else this.#log.info("Redis is back");
  }
}

/** `/healthz` says whether it can work. `/livez` says only that it runs, since no restart brings Redis back. */
export const healthRoutes = (troubleOf: () => string | undefined): Hono =>
  new Hono()
    .get("/livez", (context) => context.json({ status: "ok" }))
    .get("/healthz", (context) => {
      const trouble = troubleOf();
      return context.json({ status: trouble ?? "ok" }, trouble ? 503 : 200);
    });
