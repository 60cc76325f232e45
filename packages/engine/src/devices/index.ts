import { MillraceError } from "@millrace/core";
import { cpuDevice, type Device } from "@millrace/kernels";
import type { Interceptor, StepNode } from "@millrace/ops";
import type { DeviceSettings } from "../settings.ts";
import type { TaskContext } from "../tasks/task.ts";

/** The device of one thread. */
export async function openDevice(settings: DeviceSettings): Promise<Device> {
  if (settings.kind === "gpu") throw new MillraceError("device", "This build has no GPU device. Use --device cpu.");
  return cpuDevice;
}

/** What runs some of a pipeline's steps on the task's device, or undefined if they all stay on the CPU. */
export function deviceInterceptor(_context: TaskContext, _steps: readonly StepNode[]): Interceptor | undefined {
  return undefined;
}
