import type { HttpBindings } from "@hono/node-server";
import { accessGuard } from "@millrace/cluster/http";
import { formatSize, MillraceError, messageOf, sameType, typeName } from "@millrace/core";
import { FieldError, plainJson } from "@millrace/ops";
import { type Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { MalformedBody, parseArrow, parseJson, readBody, toArrowStream, toJsonRows } from "./bodies.ts";
import type { LiveWorkflow } from "./live-workflow.ts";
import type { Metrics } from "./metrics.ts";
import { Busy, type Claim, RequestMemory } from "./request-memory.ts";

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

interface Answer {
  readonly bytes: Uint8Array<ArrayBuffer>;
  readonly headers: Record<string, string>;
}

async function transform(c: Context, body: Uint8Array, claim: Claim, options: AppOptions): Promise<Answer> {
  const { live, metrics, bodyBytes } = options;
  // From here on the request keeps to one workflow, whatever is reloaded meanwhile.
  const { transformer, version } = live.current;
  const isArrow = ARROW.test(c.req.header("content-type") ?? "");
  const accept = c.req.header("accept") ?? "";
  using scope = transformer.openScope();
  const json = isArrow ? undefined : parseJson(transformer, body, claim);
  const objects = [json].flat();
  const { rows, columns } = isArrow
    ? await parseArrow(scope, transformer, body, bodyBytes, claim)
    : { rows: objects.length, columns: transformer.toColumns(scope, objects) };
  const outputs = transformer.run(scope, columns, rows);
  metrics.observe(scope, transformer, columns, outputs);
  const headers = (type: string) => ({ "content-type": type, "millrace-workflow": version });
  const fields = transformer.program.outputSchema.map(({ name, type }, at) => ({
    name,
    type: sameType(type, outputs[at].type) ? type : outputs[at].type,
  }));
  if (ARROW.test(accept) || (isArrow && !accept.includes(JSON_TYPE)))
    return { bytes: await toArrowStream(scope, fields, outputs, claim), headers: headers(ARROW_STREAM) };
  if (isArrow || Array.isArray(json))
    return { bytes: toJsonRows(scope, transformer, outputs, claim), headers: headers(JSON_TYPE) };
  const bytes = Buffer.from(plainJson(transformer.toRow(outputs)));
  claim.grow(bytes.length);
  return { bytes, headers: headers(JSON_TYPE) };
}

/** Reads a body once there is memory for it, and holds the answer's memory until the answer has been sent. */
async function answerRequest(c: Context, memory: RequestMemory, options: AppOptions): Promise<Response> {
  const { bodyBytes } = options;
  const { incoming, outgoing } = c.env as HttpBindings;
  const tooLarge = () =>
    c.json({ error: `The body exceeds ${formatSize(bodyBytes)}. Send fewer rows, or raise --body-limit.` }, 413);
  if ((c.req.header("content-encoding") ?? "identity") !== "identity")
    return c.json({ error: "Send the body without a Content-Encoding." }, 415);
  const declared = Number(c.req.header("content-length") ?? bodyBytes);
  if (declared > bodyBytes) return tooLarge();
  const closed = new Promise((resolve) => outgoing.once("close", resolve));
  const claim = await memory.admit(declared);
  let answer: Answer | undefined;
  try {
    const body = await readBody(incoming, declared, () => memory.heap.check());
    answer = body && (await transform(c, body, claim, options));
    return answer ? c.body(answer.bytes, 200, answer.headers) : tooLarge();
  } finally {
    claim.shrinkTo(answer?.bytes.length ?? 0);
    void closed.then(() => claim.shrinkTo(0));
  }
}

function answerError(error: Error, c: Context, onFault: AppOptions["onFault"]): Response {
  if (error instanceof HTTPException) return error.getResponse();
  if (error instanceof MalformedBody) return c.json({ error: error.message }, 400);
  if (error instanceof Busy) return c.json({ error: error.message }, 503, { "retry-after": "1" });
  if (error instanceof FieldError) return c.json({ error: error.message, field: error.field, row: error.row }, 422);
  const code = error instanceof MillraceError ? error.code : "internal";
  if (code === "memory") return c.json({ error: `${error.message} Send fewer rows at once.` }, 413);
  if (code === "data" || code === "usage") return c.json({ error: error.message }, 422);
  onFault(error);
  return c.json({ error: "The server failed. Its log has the cause." }, 500);
}

export function createApp(options: AppOptions): Hono {
  const { live, metrics, token } = options;
  const memory = new RequestMemory(live.requestBytes);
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
      plainJson({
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
    (c) => answerRequest(c, memory, options),
  );
  return app;
}
