export type { JobRunner } from "./coordinator/job-board.ts";
export { ClusterExecutor } from "./executor/cluster-executor.ts";
export { openLink } from "./redis/link.ts";
export { rehearse } from "./redis/queues.ts";
export { canServe, listWorkers, rehearseRoster } from "./roster.ts";

/** The services bring a web server, a logger and metrics, which a job has no use for. */
export const loadWorker = () => import("./worker/index.ts");
export const loadCoordinator = () => import("./coordinator/index.ts");
