import { type MessagePort, workerData } from "node:worker_threads";
import { cpuDevice, type Device, type DeviceReport } from "@millrace/kernels";
import { capFor, chooseCard, type GpuSettings } from "./cards.ts";

/** In the data of a thread that may use a GPU. Any message asks it to close the device, and it answers when it has. */
export interface DeviceLink {
  readonly devicePort?: MessagePort;
}

async function openGpu(given: GpuSettings): Promise<Device> {
  const { GpuDevice } = await import("@millrace/gpu");
  // A card that was chosen and has since gone is a failure of the device, so that the task passes to another worker.
  const card = given.card ?? (await chooseCard(given)).card;
  const { statisticsOnly, sharing } = given;
  const capBytes = capFor({ ...given, card });
  return GpuDevice.open({ adapter: card.name, pin: card.pin, capBytes, statisticsOnly, ...sharing });
}

let opening: Promise<Device> | undefined;

const devicePort = (workerData as DeviceLink | null)?.devicePort;
devicePort?.once("message", async () => {
  const closing = opening;
  // A task that is still on its way must not open a device in a thread that is about to end.
  opening = new Promise(() => {});
  await closing?.then((device) => device.close()).catch(() => {});
  devicePort.postMessage("closed");
});

/** The device of one thread. Where `auto` took a card, the settings say `gpu` by now. */
export async function openDevice(settings: GpuSettings): Promise<Device> {
  if (settings.kind !== "gpu") return cpuDevice;
  opening ??= openGpu(settings);
  return opening;
}

/** Opens the device, which tests it, and closes it again. */
export async function checkDevice(settings: GpuSettings): Promise<DeviceReport> {
  const device = settings.kind === "gpu" ? await openGpu(settings) : cpuDevice;
  await device.close();
  return device.report();
}
