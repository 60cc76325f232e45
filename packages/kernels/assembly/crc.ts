// CRC-32's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so also that polynomial in x^128. A word of 128 bits
// can therefore be cleared by adding it to four later words, which leaves the checksum as it was and needs no table.

const KEPT_BYTES: u32 = 300 * 16;
const BLOCK_BYTES: u32 = 16384;
/** The last words that were cleared, and after them a block of new ones. */
const CLEARED = memory.data(KEPT_BYTES + BLOCK_BYTES, 16);

function addCleared(bytes: usize, size: u32, out: usize): void {
  for (let at: usize = 0; at < size; at += 16) {
    const far = v128.xor(v128.load(at, CLEARED), v128.load(at, CLEARED + 89 * 16));
    const near = v128.xor(v128.load(at, CLEARED + 117 * 16), v128.load(at, CLEARED + 155 * 16));
    v128.store(out + at, v128.xor(v128.xor(v128.load(bytes + at), far), near));
  }
}

/**
 * Shortens 9,600 bytes or more to fewer than 4,816, and returns their number. In zlib's terms, `crc32(out, 0xffffffff)`
 * then equals `crc32(bytes, earlier)`.
 */
export function shortenForCrc(bytes: usize, size: u32, earlier: u32, out: usize): u32 {
  const end = bytes + size;
  memory.fill(CLEARED, 0, KEPT_BYTES);
  // The earlier checksum belongs in the first word, and this is the one place from which it reaches no other.
  store<u32>(CLEARED, ~earlier);
  for (let left = (size - KEPT_BYTES) & ~15; left > 0; ) {
    const taken = min(left, BLOCK_BYTES);
    addCleared(bytes, taken, CLEARED + KEPT_BYTES);
    memory.copy(CLEARED, CLEARED + taken, KEPT_BYTES);
    bytes += taken;
    left -= taken;
  }
  memory.fill(CLEARED + KEPT_BYTES, 0, KEPT_BYTES);
  addCleared(bytes, u32(end - bytes), out);
  return u32(end - bytes);
}
