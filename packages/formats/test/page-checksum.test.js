import { crc32 } from "node:zlib";
import { createArena } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";
import { pageChecksum } from "../dist/parquet/page-checksum.js";

test("a page's checksum is zlib's, at any length and alignment, and after any earlier bytes", () => {
  const scope = createArena(4 << 20).open("the test");
  const bytes = scope.allocate(Uint8Array, 100_000);
  for (let at = 0; at < bytes.length; at++) bytes[at] = Math.imul(at * at + 1, 0x9e3779b1) >>> 24;
  const nearEdge = fc.tuple(fc.constantFrom(9600, 21_184, 37_568), fc.nat(40)).map(([edge, step]) => edge - 20 + step);
  fc.assert(
    fc.property(fc.nat(33), fc.oneof(fc.nat(99_000), nearEdge), fc.nat(2 ** 32 - 1), (start, length, earlier) => {
      const page = bytes.subarray(start, start + length);
      expect(pageChecksum(scope, page, earlier)).toBe(crc32(page, earlier));
    }),
    { seed: 3, numRuns: 400 },
  );
});
