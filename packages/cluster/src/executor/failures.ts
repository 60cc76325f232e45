import { type ErrorData, errorFromData, listNames, MillraceError } from "@millrace/core";
import { ENGINE_VERSION, type Task } from "@millrace/engine";
import type { DeviceKind } from "../redis/protocol.ts";
import { isAlike, type WorkerStatus } from "../roster.ts";

/** Says why none of these workers serves the job. */
export function noWorkerError(
  address: string,
  seconds: number,
  wanted: DeviceKind,
  others: readonly WorkerStatus[],
): MillraceError {
  const names = (workers: readonly WorkerStatus[]) =>
    listNames(
      workers.map(({ id }) => id),
      3,
    );
  const alien = others.filter((worker) => !isAlike(worker));
  const troubled = others.filter(({ trouble }) => trouble !== undefined);
  const unsuited = others.filter((worker) => isAlike(worker) && worker.trouble === undefined);
  const kind = wanted === "auto" ? "" : `${wanted.toUpperCase()} `;
  const sentences = [
    `No ${kind}worker served ${address} for ${seconds} s.`,
    alien.length > 0 &&
      `Workers ${names(alien)} run ${alien[0].version === ENGINE_VERSION ? "another build of " : ""}Millrace ${alien[0].version}, and this is ${ENGINE_VERSION}: run one version everywhere.`,
    troubled.length > 0 && `Workers ${names(troubled)} cannot take tasks: ${troubled[0].trouble}.`,
    unsuited.length > 0 && `Workers ${names(unsuited)} have the wrong device for --device ${wanted}.`,
    `Start one with "millrace worker --redis URL --allow PREFIX${wanted === "gpu" ? " --gpu all" : ""}", or raise --wait-for-workers.`,
  ];
  return new MillraceError("cluster", sentences.filter(Boolean).join(" "));
}

/** Such as `The scan task for /data/day_0.parquet and 2 more`. */
function describeTask({ kind, input }: Task): string {
  const files = new Set<string>();
  JSON.stringify(input, (key, value: unknown) => {
    // A pinned version marks an object that is read, not written.
    if (key !== "" && value instanceof Object && "uri" in value && "version" in value) files.add(String(value.uri));
    return value;
  });
  const [first] = files;
  return `The ${kind} task${first ? ` for ${first}` : ""}${files.size > 1 ? ` and ${files.size - 1} more` : ""}`;
}

export function taskError(task: Task, error: ErrorData, worker: string, attempts: number): MillraceError {
  const times = attempts > 1 ? ` ${attempts} times, last` : "";
  const remedy = ["storage", "cluster"].includes(error.code)
    ? " Every worker must reach the input, the workflow, the output and the scratch folder under the same names."
    : "";
  const sharing = /permission is denied/.test(error.message)
    ? " If they run as other users, put scratch and the output in a folder of a group that all share, with mode 2770."
    : "";
  const message = `${describeTask(task)} failed${times} on worker ${worker}: ${error.message}${remedy}${sharing}`;
  return errorFromData({ ...error, message });
}

export function fatalTaskError(task: Task, workers: readonly string[]): MillraceError {
  return new MillraceError(
    "cluster",
    `${describeTask(task)} lost its worker ${workers.length} times (${listNames([...new Set(workers)])}). ` +
      "See whether the system is killing them for memory, and if so give them a lower --memory.",
  );
}
