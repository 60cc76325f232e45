import type { Dataset } from "@millrace/api";
import { resolveUri } from "@millrace/storage";
import { type InputFlags, openDataset } from "../flags/input.ts";
import { whileReading } from "../terminal/interruption.ts";
import { printWarnings } from "../terminal/printing.ts";
import { type PinnedCommand, withPinnedVersion } from "./pinned-version.ts";

type Flags = InputFlags & Partial<Record<"workflow" | "out" | "save" | "scratch", string>>;

/** Opens the input of a command that can be resumed. */
export function withJobInput(
  inputs: readonly string[],
  flags: Flags,
  signal: AbortSignal,
  work: (dataset: Dataset) => Promise<void>,
): Promise<void> {
  const places = [...inputs, flags.workflow, flags.out, flags.save].map((place) => place && resolveUri(place));
  const open: PinnedCommand["open"] = (pin) =>
    whileReading(signal, () => (pin ? openDataset([pin.location], { ...flags, ...pin }) : openDataset(inputs, flags)));
  const command = { identity: [places, flags.where, flags.tableVersion], scratch: flags.scratch, signal, open };
  return withPinnedVersion(command, (dataset, warnings) => {
    printWarnings(warnings);
    return work(dataset);
  });
}
