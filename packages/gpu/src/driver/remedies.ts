import { quote } from "@millrace/core";
import type { NvidiaCard } from "./nvidia.ts";

/** The cause and the remedy, from the message with which the package `webgpu` failed to load. */
export function whyDawnFailed(message: string): string {
  const lacking = /version [`']((GLIBC|GLIBCXX|CXXABI)_[\d.]+)' not found/.exec(message);
  const systems = "Use a system or image that has it, such as Debian 12 or Ubuntu 22.04";
  if (lacking) {
    const library = lacking[2] === "GLIBC" ? "glibc 2.34" : "the libstdc++ of GCC 12";
    return `The GPU needs ${library} or later, and this system lacks ${lacking[1]}. ${systems}`;
  }
  // That is how musl's loader reports a library that was built for glibc.
  if (/Error (loading shared library ld-linux|relocating)/.test(message))
    return `The GPU needs glibc 2.34 or later, and this system has musl. ${systems}`;
  const reason = message.split("\n")[0];
  return `The GPU needs the optional package webgpu, which did not load (${reason}). Run "npm install webgpu@0.6.2"`;
}

/** What to do where Vulkan shows no card, given those that NVIDIA's tool sees. */
export function whyNoCard(cards: readonly NvidiaCard[]): string {
  const whole = cards.find(({ mig }) => !mig);
  if (cards.length > 0 && !whole) {
    const [{ name, index }] = cards;
    return (
      `${quote(name)} is in MIG mode, which has no Vulkan. Use a whole card: ` +
      `an administrator can turn MIG off with "nvidia-smi -i ${index} -mig 0"`
    );
  }
  return (
    `${whole ? `nvidia-smi shows ${quote(whole.name)}, but Vulkan does not. ` : ""}` +
    "Install the card's Vulkan driver and libvulkan1. A container needs NVIDIA's runtime or CDI, since --gpus alone " +
    "leaves out the driver's manifest, and NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics"
  );
}
