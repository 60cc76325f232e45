import { readFileSync } from "node:fs";
import { KiB } from "@millrace/core";

/** Undefined where there is no such file, or it may not be read. */
function linuxPeakKiB(): number | undefined {
  try {
    const found = /^VmHWM:\s*(\d+)/m.exec(readFileSync("/proc/self/status", "latin1"));
    return found ? Number(found[1]) : undefined;
  } catch {
    return undefined;
  }
}

/** The peak resident size of this process. On Linux, `maxRSS` is never less than that of the program that started it. */
export const peakResidentBytes = (): number => (linuxPeakKiB() ?? process.resourceUsage().maxRSS) * KiB;
