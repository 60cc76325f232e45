import { setFlagsFromString } from "node:v8";

let isEased = false;

/**
 * Node 20 has no compiler between its quickest and its best, and spends a twentieth of a short job optimising code
 * that runs once a batch. With a higher bar, only loops over values reach it. Call it once the job's threads have
 * loaded, since any change of a flag makes V8 refuse their cached code.
 */
export function easeOptimiser(): void {
  if (!isEased && process.versions.v8.startsWith("11.3.")) setFlagsFromString("--interrupt-budget=500000");
  isEased = true;
}
