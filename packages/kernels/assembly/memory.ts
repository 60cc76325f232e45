/** The kernels' own tables lie below this address, and the arena above it. */
export function firstFreeAddress(): usize {
  return (__heap_base + 15) & ~15;
}
