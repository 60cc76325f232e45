import { formatSize, MiB, MillraceError, messageOf, usageError } from "@millrace/core";
import { type Context, Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type Health, healthRoutes } from "../health.ts";
import { accessGuard } from "../http.ts";
import type { Link } from "../redis/link.ts";
import { listWorkers } from "../roster.ts";
import type { JobBoard } from "./job-board.ts";
import { PAGE_HTML, PAGE_STYLE } from "./page.ts";
import { PAGE_SCRIPT } from "./page-script.ts";

const MOST_BODY_BYTES = 4 * MiB;
const SELF = ["'self'"];
const NONE = ["'none'"];

const refuse = (context: Context, status: ContentfulStatusCode, error: string) => context.json({ error }, status);

/** Browsers say where a request comes from. Other clients say nothing, and are let through. */
const sameOriginOnly: MiddlewareHandler = async (context, next) => {
  const { origin, "sec-fetch-site": site } = context.req.header();
  const isOwn = site
    ? site === "same-origin" || site === "none"
    : origin === undefined || (URL.canParse(origin) && new URL(origin).host === new URL(context.req.url).host);
  return isOwn ? next() : refuse(context, 403, "Requests from other sites are refused.");
};

async function jsonBody({ req }: Context): Promise<unknown> {
  if (!/^application\/json\b/i.test(req.header("content-type") ?? ""))
    throw usageError("Send the job as JSON, with Content-Type: application/json.");
  return req.json().catch((error) => {
    throw usageError(`The body is not valid JSON: ${messageOf(error)}`);
  });
}

export function coordinatorRoutes<Request>(
  board: JobBoard<Request>,
  link: Link,
  health: Health<string>,
  token: string | undefined,
): Hono {
  const noSuchJob = (context: Context) =>
    refuse(context, 404, "There is no such job. Only the latest finished ones are kept.");
  const contentSecurityPolicy = {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    connectSrc: SELF,
    imgSrc: ["data:"],
    formAction: NONE,
    frameAncestors: NONE,
  };
  const onError = (context: Context) =>
    refuse(context, 413, `A job may have up to ${formatSize(MOST_BODY_BYTES)}. Name its spec by path.`);
  return new Hono()
    .use(secureHeaders({ contentSecurityPolicy, strictTransportSecurity: false }))
    .route(
      "/",
      healthRoutes(() => health.trouble),
    )
    .get("/", (context) => context.html(PAGE_HTML))
    .get("/page.css", (context) => context.body(PAGE_STYLE, 200, { "content-type": "text/css" }))
    .get("/page.js", (context) => context.body(PAGE_SCRIPT, 200, { "content-type": "text/javascript; charset=utf-8" }))
    .use("/api/*", sameOriginOnly, accessGuard(token))
    .get("/api/workers", (context) =>
      listWorkers(link).then(
        (workers) => context.json(workers),
        () => refuse(context, 503, "The coordinator has no connection to Redis."),
      ),
    )
    .get("/api/jobs", (context) => context.json(board.list().map(({ request: _, ...summary }) => summary)))
    .post("/api/jobs", bodyLimit({ maxSize: MOST_BODY_BYTES, onError }), async (context) => {
      const record = await board.submit(await jsonBody(context));
      return context.json(record, 202, { location: `/api/jobs/${record.id}` });
    })
    .get("/api/jobs/:id", (context) => {
      const record = board.get(context.req.param("id"));
      return record ? context.json(record) : noSuchJob(context);
    })
    .post("/api/jobs/:id/cancel", async (context) => {
      const record = board.get(context.req.param("id"));
      if (!record) return noSuchJob(context);
      await board.cancel(record);
      return context.json(record);
    })
    .notFound((context) =>
      refuse(context, 404, "There is nothing here. Jobs are at /api/jobs, and workers at /api/workers."),
    )
    .onError((error, context) => {
      if (error instanceof HTTPException) return error.getResponse();
      return refuse(context, error instanceof MillraceError && error.code === "usage" ? 400 : 500, error.message);
    });
}
