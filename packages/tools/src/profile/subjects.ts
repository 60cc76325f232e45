import { elementType, isNested } from "@millrace/core";
import type { FittedWorkflow, LoadedWorkflow } from "@millrace/engine";
import {
  type IdOrigin,
  type Moments,
  moments,
  originOf,
  type Request,
  type Slot,
  type SummaryState,
} from "@millrace/ops";
import { slotsBehind } from "./probe.ts";

/** A place in a workflow's graph that is worth measuring. */
export type Subject = {
  readonly name: string;
  /** Several, where columns share a vocabulary. */
  readonly slots: Slot[];
  /** The inputs that it is computed from. */
  readonly inputs: readonly string[];
} & (
  | { readonly kind: "input" }
  | { readonly kind: "vocabulary"; readonly origin: IdOrigin; readonly request?: Request }
  | { readonly kind: "scaled"; readonly fitted: Moments; readonly request: Request }
);

/** Statistics that were imported or supplied have no true counts. */
export function hasCounts({ fit }: FittedWorkflow, subject: Subject): boolean {
  if (subject.kind === "input" || fit.fixed?.includes(subject.request?.id ?? "")) return false;
  const counts = subject.kind === "vocabulary" ? subject.origin.vocabulary.result : undefined;
  return !counts || counts.valueCount + counts.missingCount > 0;
}

/** A workflow's inputs, vocabularies and fitted means. The order does not depend on the types of the data at hand. */
export function subjectsOf({ program, definition }: LoadedWorkflow): Subject[] {
  const slots = slotsBehind(program.outputs.map(({ slot }) => slot));
  const inputOf = ({ node }: Slot) => (node.kind === "source" && node.id < definition.input.length ? [node.name] : []);
  const inputsOf = (slot: Slot) => slotsBehind([slot]).flatMap(inputOf);
  const requestOf = new Map<unknown, Request>([...program.requests].map(([id, each]) => [definition.fitted[id], each]));

  const inputs = slots
    .filter((slot) => !isNested(elementType(slot.type)))
    .flatMap((slot) => inputOf(slot).map((name): Subject => ({ kind: "input", name, slots: [slot], inputs: [name] })));

  const vocabularies = new Map<unknown, Subject>();
  for (const slot of slots) {
    const origin = originOf(slot);
    if (origin?.kind !== "ids") continue;
    const request = requestOf.get(origin.vocabulary.result);
    const sharing = vocabularies.get(origin.vocabulary);
    const names = [...new Set([...(sharing?.inputs ?? []), ...inputsOf(slot)])];
    const name = request?.name ?? names.join(", ");
    const all = [...(sharing?.slots ?? []), slot];
    vocabularies.set(origin.vocabulary, { kind: "vocabulary", name, slots: all, inputs: names, origin, request });
  }

  const used = new Set(slots);
  const scaled = [...program.requests.values()].flatMap((request): Subject[] => {
    const [slot] = request.inputs;
    if (request.statistic !== moments || !used.has(slot)) return [];
    const fitted = moments.finish(moments.load((definition.fitted[request.id] as SummaryState).summary));
    return [{ kind: "scaled", name: request.name, slots: [slot], inputs: inputsOf(slot), fitted, request }];
  });
  return [...inputs, ...vocabularies.values(), ...scaled];
}
