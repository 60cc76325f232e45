// Sorts a table's keys. Each becomes an entry of `stride` words, which order as unsigned numbers:
//   its weight, the key's high word, its low word if it has one, and for a byte array its place in `text`.
// A byte array's two words are its first eight bytes. `text` has two counters, and then each one's length and words.
import { defineShader } from "../link/shader.ts";
import { HEADER_WORDS, RECORD_HEADER_WORDS, SLOT_WORDS } from "./hash-shaders.ts";

export const TEXT_HEADER_WORDS = 2;

const BYTE_CODE = /* wgsl */ `
  fn bigEndian(word: u32) -> u32 {
    return (word << 24) | ((word & 0xff00) << 8) | ((word >> 8) & 0xff00) | (word >> 24);
  }`;

/** Makes an entry for each key of a table, a row for each of its slots. `sign` is the bit that signed keys flip. */
export const COLLECT = defineShader({
  name: "collect keys",
  arrays: [],
  parameters: ["stride", "sign"],
  blocks: { entries: "u32", text: "atomic<u32>", table: "u32", records: "u32" },
  rowsPerThread: 16,
  passes: [
    /* wgsl */ `${BYTE_CODE}
    fn run(number: u32) {
      let slot = ${HEADER_WORDS} + ${SLOT_WORDS} * number;
      if (table[slot] == 0) { return; }
      let key = table[slot] - 1 + ${RECORD_HEADER_WORDS};
      let entry = p.stride * atomicAdd(&text[0], 1);
      entries[entry] = table[slot + 1];
      if (p.stride < 4) {
        entries[entry + 1] = records[key + p.stride - 2] ^ p.sign;
        if (p.stride == 3) { entries[entry + 2] = records[key]; }
        return;
      }
      let words = (records[key - 1] + 3) / 4;
      let place = ${TEXT_HEADER_WORDS} + atomicAdd(&text[1], 1 + words);
      for (var at = 0u; at <= words; at++) { atomicStore(&text[place + at], records[key - 1 + at]); }
      entries[entry + 1] = select(0, bigEndian(records[key]), words > 0);
      entries[entry + 2] = select(0, bigEndian(records[key + 1]), words > 1);
      entries[entry + 3] = place;
    }`,
  ],
});

/** More would make one thread's loops, over keys with a long common start, longer than drivers allow. */
export const MOST_MERGED = 16;

/** Merges each two sorted runs of `runLength` entries. A row makes `merged` entries, and finds where its sources start. */
export const MERGE = defineShader({
  name: "merge keys",
  arrays: [],
  parameters: ["stride", "count", "runLength", "merged", "byWeight"],
  blocks: { longer: "u32", runs: "u32", text: "u32" },
  rowsPerThread: 4,
  passes: [
    /* wgsl */ `${BYTE_CODE}
    fn entryAt(number: u32) -> vec4u {
      let at = p.stride * number;
      var entry = vec4u(runs[at], runs[at + 1], 0, 0);
      if (p.stride > 2) { entry.z = runs[at + 2]; }
      if (p.stride > 3) { entry.w = runs[at + 3]; }
      return entry;
    }

    fn isBefore(a: vec4u, b: vec4u) -> bool {
      if (p.byWeight != 0 && a.x != b.x) { return a.x > b.x; }
      if (a.y != b.y || a.z != b.z) { return a.y < b.y || (a.y == b.y && a.z < b.z); }
      // Keys are padded with zeros, so the shorter of two that agree this far is the first.
      for (var at = 3u; at <= (min(text[a.w], text[b.w]) + 3) / 4; at++) {
        if (text[a.w + at] != text[b.w + at]) { return bigEndian(text[a.w + at]) < bigEndian(text[b.w + at]); }
      }
      return text[a.w] < text[b.w];
    }

    fn run(row: u32) {
      let first = row * p.merged;
      let start = first & ~(2 * p.runLength - 1);
      let middle = min(start + p.runLength, p.count);
      let end = min(middle + p.runLength, p.count);
      // The sources of the entry at \`first\` are a left and a right one whose places add up to this.
      let sum = first + middle;
      var left = max(start + end, sum) - end;
      for (var high = min(first, middle); left < high; ) {
        let tried = (left + high) / 2;
        if (isBefore(entryAt(tried), entryAt(sum - tried - 1))) { left = tried + 1; } else { high = tried; }
      }
      var right = sum - left;
      var a = entryAt(left);
      var b = entryAt(right);
      for (var place = first; place < min(first + p.merged, end); place++) {
        let isLeft = right == end || (left < middle && isBefore(a, b));
        let entry = select(b, a, isLeft);
        let at = p.stride * place;
        longer[at] = entry.x;
        longer[at + 1] = entry.y;
        if (p.stride > 2) { longer[at + 2] = entry.z; }
        if (p.stride > 3) { longer[at + 3] = entry.w; }
        left += u32(isLeft);
        right += u32(!isLeft);
        let next = entryAt(select(right, left, isLeft));
        a = select(a, next, isLeft);
        b = select(next, b, isLeft);
      }
    }`,
  ],
});

/** Writes some entries as two columns: their keys, or the lengths of byte arrays, and then their weights. */
export const SPELL = defineShader({
  name: "spell keys",
  arrays: [],
  parameters: ["stride", "sign", "first"],
  blocks: { columns: "u32", entries: "u32", text: "u32" },
  rowsPerThread: 4,
  passes: [
    /* wgsl */ `
    fn run(row: u32) {
      let entry = p.stride * (p.first + row);
      let keyWords = select(p.stride - 1, 1, p.stride == 4);
      columns[keyWords * p.rows + row] = entries[entry];
      if (p.stride == 4) { columns[row] = text[entries[entry + 3]]; }
      else { columns[keyWords * (row + 1) - 1] = entries[entry + 1] ^ p.sign; }
      if (p.stride == 3) { columns[2 * row] = entries[entry + 2]; }
    }`,
  ],
});

/** Writes some entries' byte arrays at their offsets, into zeros. Neighbours share words. */
export const SPELL_BYTES = defineShader({
  name: "spell byte arrays",
  arrays: ["offsets"],
  parameters: ["first"],
  blocks: { bytes: "atomic<u32>", entries: "u32", text: "u32" },
  rowsPerThread: 4,
  passes: [
    /* wgsl */ `
    fn run(row: u32) {
      let place = entries[4 * (p.first + row) + 3];
      let offset = batch[p.offsetsAt + row];
      let shift = 8 * (offset % 4);
      for (var at = 0u; 4 * at < text[place]; at++) {
        let word = text[place + 1 + at];
        atomicOr(&bytes[offset / 4 + at], word << shift);
        if (shift != 0) { atomicOr(&bytes[offset / 4 + at + 1], word >> (32 - shift)); }
      }
    }`,
  ],
});
