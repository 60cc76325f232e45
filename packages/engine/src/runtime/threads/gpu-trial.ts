// A process of its own, so that a job which stays on the CPU neither keeps the driver in memory nor shares its crash.
import { messageOf } from "@millrace/core";
import type { Trial, TrialRequest } from "../auto-device.ts";
import { chooseCard } from "../cards.ts";
import { openDevice } from "./open-device.ts";

async function tryCard({ memory, batches }: TrialRequest): Promise<Trial> {
  // Imported at the top, it would be bundled into this file, which every GPU job would then run.
  const { measureSpeedUp } = await import("@millrace/gpu");
  const settings = await chooseCard({ kind: "gpu", memory, allowSoftware: false });
  const device = await openDevice(settings);
  try {
    return { card: settings.card, speedUp: await measureSpeedUp(device, batches) };
  } finally {
    await device.close();
  }
}

const trial = await tryCard(JSON.parse(process.argv[2])).catch((error): Trial => ({ failure: messageOf(error) }));
// On a line of its own, since drivers print too.
console.log(`\n${JSON.stringify(trial)}`);
