// One table serves keys of 4 bytes, of 8 bytes and of any length. It is two blocks of words:
//   table: a header (the keys, the words of their records, the weight of missing keys), and then the slots. A slot is
//     0 or one more than where its key's record starts, and the key's total weight.
//   records: room for the weight, a length in bytes, and the key, padded with zeros
// WGSL has no 64-bit atomics, and one thread cannot wait for another's key to be written. So a new key first claims
// its slot with its batch and row, by which others find it in the upload, and a second pass makes its record.
// A table that outgrows a buffer is split into shards. Each holds the keys whose hashes have `shard` under `shardMask`.
import { defineShader } from "../link/shader.ts";
import { MOST_GROUPS } from "../stream.ts";
import { BITS_CODE, VECTOR_ARRAYS, VECTOR_CODE } from "./batch.ts";
import { tallyCode } from "./tally.ts";

export const HEADER_WORDS = 4;
export const SLOT_WORDS = 2;
export const RECORD_HEADER_WORDS = 2;

const TABLE_PARAMETERS = ["slots", "shard", "shardMask"] as const;
const blocks = { table: "atomic<u32>", records: "u32" } as const;

const SLOT_CODE = /* wgsl */ `
  fn wordCount(length: u32) -> u32 { return (length + 3) / 4; }
  fn mixed(hash: u32, word: u32) -> u32 {
    let product = (hash ^ word) * 0x9e3779b1;
    return product ^ (product >> 15);
  }
  fn slotNumbered(number: u32) -> u32 { return ${HEADER_WORDS} + ${SLOT_WORDS} * number; }
  fn slotOfHash(hash: u32) -> u32 {
    let product = hash * 0x85ebca6b;
    return slotNumbered((product ^ (product >> 13)) % p.slots);
  }
  // Mixed anew, so that a shard's keys still spread over all its slots.
  fn isInShard(hash: u32) -> bool { return (((hash * 0xc2b2ae35) >> 16) & p.shardMask) == p.shard; }
  fn nextSlot(slot: u32) -> u32 {
    return select(slot + ${SLOT_WORDS}, slotNumbered(0), slot == slotNumbered(p.slots - 1));
  }
  // False if the slot is taken. An exchange may fail for no reason, and is then tried again.
  fn take(slot: u32, holder: u32) -> bool {
    while (atomicLoad(&table[slot]) == 0) {
      if (atomicCompareExchangeWeak(&table[slot], 0, holder).exchanged) { return true; }
    }
    return false;
  }`;

const KEY_CODE = /* wgsl */ `${BITS_CODE} ${VECTOR_CODE} ${SLOT_CODE}
  const CLAIMED = 0x80000000u;
  // A dispatch has no more batches than workgroups.
  const MOST_BATCHES = ${MOST_GROUPS}u;
  // Its first byte in the whole upload.
  struct Key { start: u32, length: u32 }

  fn keyIn(valuesAt: u32, offsetsAt: u32, row: u32) -> Key {
    if (p.width != 0) { return Key(4 * valuesAt + row * p.width, p.width); }
    let start = batch[offsetsAt + row];
    return Key(4 * valuesAt + start - batch[offsetsAt], batch[offsetsAt + row + 1] - start);
  }
  fn keyOf(row: u32) -> Key { return keyIn(p.valuesAt, p.offsetsAt, row); }
  fn claimOf(row: u32) -> u32 { return CLAIMED + row * MOST_BATCHES + batchNumber; }
  fn claimant(claim: u32) -> Key {
    let number = claim % MOST_BATCHES;
    return keyIn(batches[number].valuesAt, batches[number].offsetsAt, (claim - CLAIMED) / MOST_BATCHES);
  }
  fn keyWord(key: Key, at: u32) -> u32 {
    return extractBits(wordAtBit(at, 8 * key.start), 0, 8 * min(4, key.length - 4 * at));
  }

  fn hashOf(key: Key) -> u32 {
    var hash = key.length;
    for (var at = 0u; at < wordCount(key.length); at++) { hash = mixed(hash, keyWord(key, at)); }
    return hash;
  }

  fn equalsRecord(key: Key, record: u32) -> bool {
    var equal = records[record + 1] == key.length;
    for (var at = 0u; equal && at < wordCount(key.length); at++) {
      equal = records[record + ${RECORD_HEADER_WORDS} + at] == keyWord(key, at);
    }
    return equal;
  }
  fn equalsKey(key: Key, other: Key) -> bool {
    var equal = key.length == other.length;
    for (var at = 0u; equal && at < wordCount(key.length); at++) { equal = keyWord(key, at) == keyWord(other, at); }
    return equal;
  }`;

export const COUNT = defineShader({
  name: "hash count",
  arrays: VECTOR_ARRAYS,
  parameters: ["width", ...TABLE_PARAMETERS],
  blocks,
  rowsPerThread: 4,
  passes: [
    /* wgsl */ `${KEY_CODE} ${tallyCode("table")}
    fn slotOf(row: u32, key: Key, hash: u32) -> u32 {
      var slot = slotOfHash(hash);
      loop {
        var held = atomicLoad(&table[slot]);
        if (held == 0) {
          if (take(slot, claimOf(row))) { break; }
          held = atomicLoad(&table[slot]);
        }
        if (held >= CLAIMED) {
          if (equalsKey(key, claimant(held))) { break; }
        } else if (equalsRecord(key, held - 1)) { break; }
        slot = nextSlot(slot);
      }
      return slot;
    }

    fn run(row: u32) {
      if (isCounted(row)) {
        let key = keyOf(row);
        let hash = hashOf(key);
        if (isInShard(hash)) { tally(slotOf(row, key, hash) + 1, weightOf(row)); }
      } else if (!isValid(row) && p.shard == 0) { tally(2, weightOf(row)); }
    }`,
    /* wgsl */ `${KEY_CODE}
    fn run(row: u32) {
      if (!isCounted(row)) { return; }
      let key = keyOf(row);
      let hash = hashOf(key);
      if (!isInShard(hash)) { return; }
      var slot = slotOfHash(hash);
      loop {
        let held = atomicLoad(&table[slot]);
        if (held == 0) { return; }
        if (held == claimOf(row)) { break; }
        slot = nextSlot(slot);
      }
      let record = atomicAdd(&table[1], ${RECORD_HEADER_WORDS} + wordCount(key.length));
      atomicAdd(&table[0], 1);
      atomicStore(&table[slot], record + 1);
      records[record + 1] = key.length;
      for (var at = 0u; at < wordCount(key.length); at++) {
        records[record + ${RECORD_HEADER_WORDS} + at] = keyWord(key, at);
      }
    }`,
  ],
});

/** `found` gets each key's weight less one, which is -1 for a key that is missing or unknown. */
export const FIND = defineShader({
  name: "lookup",
  arrays: VECTOR_ARRAYS,
  parameters: ["width", "firstRow", "isFirst", ...TABLE_PARAMETERS],
  blocks: { found: "u32", ...blocks },
  rowsPerThread: 1,
  passes: [
    /* wgsl */ `${KEY_CODE}
    fn run(row: u32) {
      if (p.isFirst == 0 && found[p.firstRow + row] != ~0u) { return; }
      var weight = 0u;
      if (isValid(row)) {
        let key = keyOf(row);
        for (var slot = slotOfHash(hashOf(key)); weight == 0; slot = nextSlot(slot)) {
          let held = atomicLoad(&table[slot]);
          if (held == 0) { break; }
          if (equalsRecord(key, held - 1)) { weight = atomicLoad(&table[slot + 1]); }
        }
      }
      found[p.firstRow + row] = weight - 1;
    }`,
  ],
});

const overSlots = { arrays: [], parameters: TABLE_PARAMETERS, rowsPerThread: 16 } as const;

/** Writes each key's weight into its record, so that the host need not read the slots. */
export const SETTLE = defineShader({
  name: "settle weights",
  ...overSlots,
  blocks,
  passes: [
    /* wgsl */ `${SLOT_CODE}
    fn run(number: u32) {
      let held = atomicLoad(&table[slotNumbered(number)]);
      if (held != 0) { records[held - 1] = atomicLoad(&table[slotNumbered(number) + 1]); }
    }`,
  ],
});

/** Fills an empty table with its shard's keys from another, a row for each of that one's slots. */
export const MOVE = defineShader({
  name: "move keys",
  ...overSlots,
  blocks: { ...blocks, oldTable: "u32", oldRecords: "u32" },
  passes: [
    /* wgsl */ `${SLOT_CODE}
    fn run(number: u32) {
      if (number == 0 && p.shard == 0) { atomicStore(&table[2], oldTable[2]); }
      let held = oldTable[slotNumbered(number)];
      if (held == 0) { return; }
      let old = held - 1;
      var hash = oldRecords[old + 1];
      let words = ${RECORD_HEADER_WORDS} + wordCount(hash);
      for (var at = ${RECORD_HEADER_WORDS}u; at < words; at++) { hash = mixed(hash, oldRecords[old + at]); }
      if (!isInShard(hash)) { return; }
      let record = atomicAdd(&table[1], words);
      atomicAdd(&table[0], 1);
      for (var at = 1u; at < words; at++) { records[record + at] = oldRecords[old + at]; }
      var slot = slotOfHash(hash);
      while (!take(slot, record + 1)) { slot = nextSlot(slot); }
      atomicStore(&table[slot + 1], oldTable[slotNumbered(number) + 1]);
    }`,
  ],
});
