// One table serves keys of 4 bytes, of 8 bytes and of any length. Its block holds, in words:
//   a header: the keys, the words of their records, and the weight of missing keys
//   slots: 0 if empty, else where the key's record starts
//   records: a total weight, a length in bytes, and the key, padded with zeros
// WGSL has no 64-bit atomics, and one thread cannot wait for another's key to be written. So a new key first claims
// its slot with its row number, by which others find it in the batch, and a second pass makes its record.
import { defineShader } from "../shader.ts";
import { BATCH_CODE, BATCH_PARAMETERS } from "./batch.ts";

export const HEADER_WORDS = 3;
export const RECORD_HEADER_WORDS = 2;

const parameters = [...BATCH_PARAMETERS, "slots"] as const;
const blocks = { batch: "u32", table: "atomic<u32>", perRow: "atomic<u32>" } as const;

const KEY_CODE = /* wgsl */ `${BATCH_CODE}
  const CLAIMED = 0x80000000u;
  struct Key { start: u32, length: u32 }

  fn keyOf(row: u32) -> Key {
    if (p.width != 0) { return Key(row * p.width, p.width); }
    let start = batch[p.offsetsAt + row];
    return Key(start - batch[p.offsetsAt], batch[p.offsetsAt + row + 1] - start);
  }
  fn wordCount(key: Key) -> u32 { return (key.length + 3) / 4; }
  fn keyWord(key: Key, at: u32) -> u32 {
    return extractBits(wordAtBit(p.valuesAt + at, 8 * key.start), 0, 8 * min(4, key.length - 4 * at));
  }

  fn firstSlot(key: Key) -> u32 {
    var hash = key.length;
    for (var at = 0u; at < wordCount(key); at++) {
      hash = (hash ^ keyWord(key, at)) * 0x9e3779b1;
      hash ^= hash >> 15;
    }
    hash *= 0x85ebca6b;
    return ${HEADER_WORDS} + (hash ^ (hash >> 13)) % p.slots;
  }
  fn nextSlot(slot: u32) -> u32 {
    return select(slot + 1, ${HEADER_WORDS}, slot + 1 == ${HEADER_WORDS} + p.slots);
  }

  fn equalsRecord(key: Key, record: u32) -> bool {
    var equal = atomicLoad(&table[record + 1]) == key.length;
    for (var at = 0u; equal && at < wordCount(key); at++) {
      equal = atomicLoad(&table[record + ${RECORD_HEADER_WORDS} + at]) == keyWord(key, at);
    }
    return equal;
  }
  fn equalsKey(key: Key, other: Key) -> bool {
    var equal = key.length == other.length;
    for (var at = 0u; equal && at < wordCount(key); at++) { equal = keyWord(key, at) == keyWord(other, at); }
    return equal;
  }`;

/** `perRow` starts as zeros, and gets the slot that each row claimed and the weight gathered under it. */
export const COUNT = defineShader({
  name: "hash count",
  parameters,
  blocks,
  code: /* wgsl */ `${KEY_CODE}
    fn run(row: u32) {
      let weight = weightOf(row);
      if (!isValid(row)) {
        atomicAdd(&table[2], weight);
        return;
      }
      let key = keyOf(row);
      var slot = firstSlot(key);
      loop {
        var held = atomicLoad(&table[slot]);
        if (held == 0) {
          // The exchange may fail for no reason, so the slot is looked at again.
          if (!atomicCompareExchangeWeak(&table[slot], 0, CLAIMED | row).exchanged) { continue; }
          atomicStore(&perRow[2 * row], slot);
          held = CLAIMED | row;
        }
        if (held >= CLAIMED) {
          if (equalsKey(key, keyOf(held - CLAIMED))) {
            atomicAdd(&perRow[2 * (held - CLAIMED) + 1], weight);
            return;
          }
        } else if (equalsRecord(key, held)) {
          atomicAdd(&table[held], weight);
          return;
        }
        slot = nextSlot(slot);
      }
    }`,
});

export const RECORD = defineShader({
  name: "record new keys",
  parameters,
  blocks,
  code: /* wgsl */ `${KEY_CODE}
    fn run(row: u32) {
      let slot = atomicLoad(&perRow[2 * row]);
      if (slot == 0) { return; }
      let key = keyOf(row);
      let record = ${HEADER_WORDS} + p.slots + atomicAdd(&table[1], ${RECORD_HEADER_WORDS} + wordCount(key));
      atomicAdd(&table[0], 1);
      atomicStore(&table[slot], record);
      atomicStore(&table[record], atomicLoad(&perRow[2 * row + 1]));
      atomicStore(&table[record + 1], key.length);
      for (var at = 0u; at < wordCount(key); at++) {
        atomicStore(&table[record + ${RECORD_HEADER_WORDS} + at], keyWord(key, at));
      }
    }`,
});

/** `perRow` gets each key's weight less one, which is -1 for a key that is missing or unknown. */
export const FIND = defineShader({
  name: "lookup",
  parameters,
  blocks,
  code: /* wgsl */ `${KEY_CODE}
    fn run(row: u32) {
      var weight = 0u;
      if (isValid(row)) {
        let key = keyOf(row);
        for (var slot = firstSlot(key); weight == 0; slot = nextSlot(slot)) {
          let record = atomicLoad(&table[slot]);
          if (record == 0) { break; }
          if (equalsRecord(key, record)) { weight = atomicLoad(&table[record]); }
        }
      }
      atomicStore(&perRow[row], weight - 1);
    }`,
});
