import type { GpuDevice } from "@millrace/gpu";
import type { Device } from "@millrace/kernels";
import type { TaskContext } from "../context.ts";
import type { DeviceSteps, Steps } from "./device-steps.ts";

const isGpu = (device: Device): device is GpuDevice => device.report().kind === "gpu";

/** As `deviceSteps`, which a thread with no GPU does not load. */
export async function stepsOnDevice(context: TaskContext, steps: Steps): Promise<DeviceSteps | undefined> {
  const { device } = context;
  return isGpu(device) ? (await import("./device-steps.ts")).deviceSteps(context, device, steps) : undefined;
}
