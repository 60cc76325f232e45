import { accessGuard } from "@millrace/cluster/http";
import { formatSize, MillraceError, messageOf, sameType, typeName } from "@millrace/core";
import { FieldError } from "@millrace/ops";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { MalformedBody, parseArrow, parseJson, toArrowStream, toJson } from "./bodies.ts";
import type { LiveWorkflow } from "./live-workflow.ts";
import type { Metrics } from "./metrics.ts";

const ARROW_STREAM = "application/vnd.apache.arrow.stream";
const ARROW = /application\/vnd\.apache\.arrow\./i;
const JSON_TYPE = "application/json";

export interface AppOptions {
  readonly live: LiveWorkflow;
  readonly metrics: Metrics;
  readonly token: string | undefined;
  readonly bodyBytes: number;
  /** Loads the saved workflow again, and resolves to whether it had changed. */
  readonly reload: () => Promise<boolean>;
  readonly onFault: (error: unknown) => void;
}

async function transform(c: Context, { live, metrics, bodyBytes }: AppOptions): Promise<Response> {
  if ((c.req.header("content-encoding") ?? "identity") !== "identity")
    return c.json({ error: "Send the body without a Content-Encoding." }, 415);
  const body = new Uint8Array(await c.req.arrayBuffer());
  // From here on the request keeps to one workflow, whatever is reloaded meanwhile.
  const { transformer, version } = live.current;
  const isArrow = ARROW.test(c.req.header("content-type") ?? "");
  const accept = c.req.header("accept") ?? "";
  using scope = transformer.openScope();
  const json = isArrow ? undefined : parseJson(body);
  const objects = [json].flat();
  const { rows, columns } = isArrow
    ? await parseArrow(scope, transformer, body, bodyBytes)
    : { rows: objects.length, columns: transformer.toColumns(scope, objects) };
  const outputs = transformer.run(scope, columns, rows);
  metrics.observe(scope, transformer, columns, outputs);
  const headers = (type: string) => ({ "content-type": type, "millrace-workflow": version });
  const fields = transformer.program.outputSchema.map(({ name, type }, at) => ({
    name,
    type: sameType(type, outputs[at].type) ? type : outputs[at].type,
  }));
  if (ARROW.test(accept) || (isArrow && !accept.includes(JSON_TYPE)))
    return c.body(await toArrowStream(scope, fields, outputs), 200, headers(ARROW_STREAM));
  const result = isArrow || Array.isArray(json) ? transformer.toRows(outputs) : transformer.toRow(outputs);
  return c.body(toJson(result), 200, headers(JSON_TYPE));
}

function answerError(error: Error, c: Context, onFault: AppOptions["onFault"]): Response {
  if (error instanceof HTTPException) return error.getResponse();
  if (error instanceof MalformedBody) return c.json({ error: error.message }, 400);
  if (error instanceof FieldError) return c.json({ error: error.message, field: error.field, row: error.row }, 422);
  const code = error instanceof MillraceError ? error.code : "internal";
  if (code === "memory") return c.json({ error: `${error.message} Send fewer rows at once.` }, 413);
  if (code === "data" || code === "usage") return c.json({ error: error.message }, 422);
  onFault(error);
  return c.json({ error: "The server failed. Its log has the cause." }, 500);
}

export function createApp(options: AppOptions): Hono {
  const { live, metrics, token, bodyBytes } = options;
  const app = new Hono();
  app.onError((error, c) => answerError(error, c, options.onFault));
  app.notFound((c) => c.json({ error: "Use POST /transform or /reload, or GET /schema, /health or /metrics." }, 404));
  app.get("/health", (c) =>
    c.json({ status: "ok", workflow: live.current.version, stale: live.failure !== undefined }),
  );
  app.use(accessGuard(token));
  app.get("/schema", (c) => {
    const { transformer, version } = live.current;
    const described = <Column extends (typeof transformer.inputs)[number]>(columns: readonly Column[]) =>
      columns.map((column) => ({ ...column, type: typeName(column.type) }));
    return c.body(
      toJson({
        workflow: version,
        inputs: described(transformer.inputs),
        outputs: described(transformer.program.outputSchema),
      }),
      200,
      { "content-type": JSON_TYPE },
    );
  });
  app.get("/metrics", async (c) =>
    c.body(await metrics.registry.metrics(), 200, { "content-type": metrics.registry.contentType }),
  );
  app.post("/reload", (c) =>
    options.reload().then(
      (reloaded) => c.json({ reloaded, workflow: live.current.version }),
      (error) => c.json({ error: messageOf(error), workflow: live.current.version }, 409),
    ),
  );
  app.post(
    "/transform",
    async (c, next) => {
      const stop = metrics.seconds.startTimer();
      await next();
      stop();
      metrics.requests.inc({ status: c.res.status });
    },
    bodyLimit({
      maxSize: bodyBytes,
      onError: (c) =>
        c.json({ error: `The body exceeds ${formatSize(bodyBytes)}. Send fewer rows, or raise --body-limit.` }, 413),
    }),
    (c) => transform(c, options),
  );
  return app;
}
