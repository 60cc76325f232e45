// A job's JavaScript runs once for each batch, and its loops are in the kernels. Node 20 would still optimise hundreds of
// those functions, on the cores that the job's threads need, and take longer over it than they take to run. Later
// versions have a cheaper compiler for such code.
import { setFlagsFromString } from "node:v8";

/** The bytecode that a function runs between checks of whether it is hot: about 20 times V8's own. */
const INTERRUPT_BUDGET = 1_500_000;
/** Once a flag has changed, Node refuses its own cached code, so threads get this long to start first. */
const START_MILLISECONDS = 30;

let isPending = false;

/** Has V8 optimise only the hottest functions, once a job has threads. It affects the whole process, so it must be ours. */
export function delayOptimising(): void {
  isPending = process.versions.v8.startsWith("11.");
}

export function noteThreadStart(): void {
  if (isPending)
    setTimeout(() => setFlagsFromString(`--interrupt-budget=${INTERRUPT_BUDGET}`), START_MILLISECONDS).unref();
  isPending = false;
}
