import type { ErrorData } from "@millrace/core";
import type { DeviceSettings } from "../settings.ts";
import type { TaskOutcome } from "../task.ts";

export interface ThreadSetup {
  readonly id: string;
  readonly arenaBytes: number;
  readonly device: DeviceSettings;
  readonly plugins: readonly string[];
  readonly allow?: readonly string[];
}

export type ThreadMessage =
  { readonly progress: number } | { readonly outcome: TaskOutcome } | { readonly error: ErrorData };
