// The commands that run one job and end, so that their thread is free for its tasks.

export { convert } from "./convert.ts";
export { fit } from "./fit.ts";
export { run } from "./run.ts";
export { transform } from "./transform.ts";
