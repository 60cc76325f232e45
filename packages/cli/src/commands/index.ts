// Every export here adds one command.

export { convert } from "./convert.ts";
export { coordinator } from "./coordinator.ts";
export { diff } from "./diff.ts";
export { doctor } from "./doctor.ts";
export { fit } from "./fit.ts";
export { generate } from "./generate.ts";
export { head } from "./head.ts";
export { importCommand } from "./import.ts";
export { init } from "./init.ts";
export { inspect } from "./inspect.ts";
export { plan } from "./plan.ts";
export { recover } from "./recover.ts";
export { report } from "./report.ts";
export { run } from "./run.ts";
export { schema } from "./schema.ts";
export { serve } from "./serve.ts";
export { transform } from "./transform.ts";
export { worker } from "./worker.ts";
