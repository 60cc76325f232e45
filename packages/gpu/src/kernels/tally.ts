import { WORKGROUP_SIZE } from "../link/shader.ts";

const CELLS = 1024;

/**
 * WGSL for `fn tally(at: u32, amount: u32)`, which adds to a word of a block. Additions to one word of the card's
 * memory wait for each other, so each workgroup first gathers in its own those of the words that it meets first,
 * which the frequent ones are among.
 */
export const tallyCode = (block: string): string => /* wgsl */ `
  var<workgroup> owners: array<atomic<u32>, ${CELLS}>;
  var<workgroup> gathered: array<atomic<u32>, ${CELLS}>;

  fn tally(at: u32, amount: u32) {
    let cell = (at ^ (at / ${CELLS})) % ${CELLS};
    if (atomicLoad(&owners[cell]) == 0) { atomicCompareExchangeWeak(&owners[cell], 0, at + 1); }
    if (atomicLoad(&owners[cell]) == at + 1) { atomicAdd(&gathered[cell], amount); }
    else { atomicAdd(&${block}[at], amount); }
  }

  fn finish(thread: u32, group: u32) {
    workgroupBarrier();
    for (var cell = thread; cell < ${CELLS}; cell += ${WORKGROUP_SIZE}) {
      let owner = atomicLoad(&owners[cell]);
      if (owner != 0) { atomicAdd(&${block}[owner - 1], atomicLoad(&gathered[cell])); }
    }
  }`;
