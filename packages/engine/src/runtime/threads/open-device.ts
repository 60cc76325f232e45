import { cpuDevice, type Device, type DeviceReport } from "@millrace/kernels";
import { chooseCard, type GpuSettings, gpuOptionsFor, loadGpu } from "../cards.ts";
import { CardThread } from "./card-thread.ts";

/** A device for the calling thread alone. */
export async function openDevice(settings: GpuSettings): Promise<Device> {
  if (settings.kind !== "gpu") return cpuDevice;
  const { GpuDevice } = await loadGpu();
  const card = new CardThread(gpuOptionsFor(settings.card ? settings : await chooseCard(settings), 1));
  const { link, options, opened } = card.takeSeat();
  await opened.catch(async (error: unknown) => {
    await card.stop();
    throw error;
  });
  const device = new GpuDevice(link, options);
  const leave = device.close.bind(device);
  return Object.assign(device, { close: () => leave().then(() => card.stop()) });
}

/** Opens the device, which tests it, and closes it again. */
export async function checkDevice(settings: GpuSettings): Promise<DeviceReport> {
  const device = await openDevice(settings);
  await device.close();
  return device.report();
}
