import { quote, usageError } from "@millrace/core";
import { type Adapter, isPinned, listAdapters, type Route } from "./adapters.ts";
import { type NvidiaCard, nvidiaCards, visibleAmong } from "./nvidia.ts";
import { whyNoCard } from "./remedies.ts";

/** An adapter that a job may use, as plain data. */
export interface Card extends Adapter, Route {
  /** What `--gpu` calls it. */
  readonly index: number;
  /** Whether Dawn, which takes the first name that contains the one given, might open another adapter instead. */
  readonly isAmbiguous: boolean;
  /** When it was listed. */
  readonly memory?: NvidiaCard["memory"];
}

/** What the machine says of its GPUs. */
export interface Survey {
  readonly adapters: readonly Adapter[];
  readonly nvidia: readonly NvidiaCard[];
  /** `CUDA_VISIBLE_DEVICES`, which Vulkan itself ignores. */
  readonly visible?: string;
}

export async function surveyGpus(): Promise<Survey> {
  const [adapters, nvidia] = await Promise.all([listAdapters(), nvidiaCards()]);
  return { adapters, nvidia, visible: process.env.CUDA_VISIBLE_DEVICES };
}

interface Identified {
  readonly adapter: Adapter;
  readonly known?: NvidiaCard;
}

/** Pairs adapters with NVIDIA's cards by name. Which of two alike is which does not matter, since a pin decides. */
function identify(adapters: readonly Adapter[], nvidia: readonly NvidiaCard[]): Identified[] {
  const plain = (name: string) => name.replace(/^NVIDIA /, "");
  const whole = nvidia.filter(({ mig }) => !mig);
  const named = (all: readonly { name: string }[], name: string) =>
    all.filter((one) => plain(one.name) === plain(name));
  // Where Vulkan shows only some of a kind, nothing says which.
  const unpaired = whole.filter(({ name }) => named(whole, name).length === named(adapters, name).length);
  return adapters.map((adapter) => {
    const at = unpaired.findIndex(({ name }) => plain(name) === plain(adapter.name));
    return { adapter, known: at < 0 ? undefined : unpaired.splice(at, 1)[0] };
  });
}

/** Where the variable is set and the machine has NVIDIA's cards, no other card stands in for a hidden one. */
function keepVisible(cards: readonly Identified[], { nvidia, visible }: Survey): readonly Identified[] {
  const theirs = cards.filter(({ adapter, known }) => known || /NVIDIA/i.test(adapter.name + adapter.driver));
  if (visible === undefined || theirs.length === 0) return cards;
  const kept =
    nvidia.length > 0
      ? visibleAmong(nvidia, visible).flatMap((card) => theirs.filter(({ known }) => known === card))
      : visibleAmong(
          theirs.map((card, index) => ({ ...card, index })),
          visible,
        );
  if (kept.length > 0) return kept;
  const listing = theirs.map(({ adapter, known }, at) => `${known?.index ?? at} is ${quote(adapter.name)}`).join(", ");
  const note = visible.startsWith("MIG-") ? " A MIG instance has no Vulkan." : "";
  throw usageError(
    `CUDA_VISIBLE_DEVICES is ${quote(visible)}, which names no card that Vulkan shows: ${listing}.${note} ` +
      "Change or unset it, or use --device cpu.",
  );
}

/** The hardware cards or, if there is none and that is allowed, the software adapters. Never empty. */
export function usableCards(survey: Survey, allowSoftware: boolean): Card[] {
  const { adapters, nvidia } = survey;
  const hardware = adapters.filter(({ software }) => !software);
  if (adapters.length === 0) throw usageError(`No GPU was found. ${whyNoCard(nvidia)}. Or use --device cpu.`);
  if (hardware.length === 0 && !allowSoftware) {
    throw usageError(
      `No hardware GPU was found, only the software driver ${quote(adapters[0].name)}. ${whyNoCard(nvidia)}. ` +
        "Or use --device cpu, or --allow-software-gpu for tests.",
    );
  }
  const cards = keepVisible(identify(hardware.length > 0 ? hardware : adapters, nvidia), survey);
  return cards.map(({ adapter, known }, index) => {
    const isAmbiguous = adapters.filter(({ name }) => name.includes(adapter.name)).length > 1;
    return { ...adapter, index, isAmbiguous, pin: isAmbiguous ? known?.address : undefined, memory: known?.memory };
  });
}

/**
 * The route that opens this card and no other. `isExact` is false where any card of its name would do, which then
 * needs no pin.
 */
export async function routeTo(card: Card, isExact: boolean): Promise<Card> {
  if (!card.isAmbiguous || (card.pin && (await isPinned(card)))) return card;
  if (!isExact) return { ...card, pin: undefined };
  const lack = card.pin
    ? "That takes Mesa's device-select layer, which is not active. Install mesa-vulkan-drivers, or start"
    : "That takes its PCI address, which nvidia-smi did not give. Start";
  throw usageError(
    `GPU ${card.index}, ${quote(card.name)}, cannot be told from another card by its name. ${lack} one container ` +
      "for each card.",
  );
}
